# YOLOv10n with the LoG stem, the SAOK pyramid and DyHead.
_base_ = "yolov10n_saok_dyhead.py"

model = dict(backbone=dict(stem="log"))
