# Inferred: PKINet's DOTA-v1.0 recipe.
_base_ = [
    "../_base_/detectors/orcnn.py",
    "../_base_/backbones/pkinet_s.py",
    "../_base_/datasets/dior.py",
    "../_base_/schedules/pkinet.py",
    "../_base_/runtime.py",
]

model = dict(
    backbone=_base_.backbone,
    neck=dict(in_channels=_base_.backbone_channels),
    roi_head=dict(bbox_head=dict(num_classes=20)),
)
train_dataloader = dict(dataset=dict(pipeline=_base_.flip_pipeline))
