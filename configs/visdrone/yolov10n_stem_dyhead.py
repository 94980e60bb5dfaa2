_base_ = "yolov10n_dyhead.py"

model = dict(backbone=dict(stem="log"))
