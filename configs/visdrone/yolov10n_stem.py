_base_ = "yolov10n.py"

model = dict(backbone=dict(stem="log"))
