_base_ = "yolov10n.py"

model = dict(bbox_head=dict(dyhead_channels=128))
