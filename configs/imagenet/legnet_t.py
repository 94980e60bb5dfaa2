_base_ = "legnet_s.py"

model = dict(backbone=dict(arch="tiny"), head=dict(in_channels=256))
