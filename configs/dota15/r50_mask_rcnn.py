_base_ = [
    "../_base_/detectors/mask_rcnn.py",
    "../_base_/backbones/r50.py",
    "../_base_/datasets/dota15.py",
    "../_base_/schedules/sgd_1x.py",
    "../_base_/runtime.py",
]

model = dict(
    backbone=_base_.backbone,
    neck=dict(in_channels=_base_.backbone_channels),
    roi_head=dict(bbox_head=dict(num_classes=16), mask_head=dict(num_classes=16)),
)
train_dataloader = dict(dataset=dict(pipeline=_base_.mask_pipeline))
