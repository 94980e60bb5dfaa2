_base_ = "yolov10n_saok.py"

model = dict(backbone=dict(stem="log"))
