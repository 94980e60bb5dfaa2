# Inferred: PKINet's Oriented R-CNN recipe.
_base_ = [
    "../_base_/detectors/faster_rcnn.py",
    "../_base_/backbones/pkinet_s.py",
    "../_base_/datasets/dota.py",
    "../_base_/schedules/pkinet.py",
    "../_base_/runtime.py",
]

model = dict(backbone=_base_.backbone, neck=dict(in_channels=_base_.backbone_channels))
train_dataloader = dict(dataset=dict(pipeline=_base_.flip_pipeline))
