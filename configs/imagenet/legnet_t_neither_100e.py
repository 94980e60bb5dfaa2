_base_ = "legnet_t_100e.py"

model = dict(backbone=dict(stem="conv", filters="random"))
