_base_ = [
    "../_base_/detectors/faster_rcnn.py",
    "../_base_/backbones/r50.py",
    "../_base_/datasets/fair1m.py",
    "../_base_/schedules/sgd_1x.py",
    "../_base_/runtime.py",
]

model = dict(
    backbone=_base_.backbone,
    neck=dict(in_channels=_base_.backbone_channels),
    roi_head=dict(bbox_head=dict(num_classes=37)),
)
train_dataloader = dict(dataset=dict(pipeline=_base_.flip_pipeline))
