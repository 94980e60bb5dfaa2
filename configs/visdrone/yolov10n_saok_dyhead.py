_base_ = "yolov10n_saok.py"

model = dict(bbox_head=dict(dyhead_channels=128))
