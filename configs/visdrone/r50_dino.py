# Inferred: MMDetection's COCO recipe, at one input size.
_base_ = [
    "../_base_/detectors/dino.py",
    "../_base_/backbones/r50.py",
    "../_base_/datasets/visdrone.py",
    "../_base_/schedules/legnet_1x.py",
    "../_base_/runtime.py",
]

model = dict(
    backbone=dict(
        _base_.backbone, out_indices=(1, 2, 3), norm_cfg=dict(type="BN", requires_grad=False)
    ),
    neck=dict(in_channels=_base_.backbone_channels[1:]),
)
auto_scale_lr = dict(base_batch_size=16)
default_scope = "mmdet"
optim_wrapper = dict(
    optimizer=dict(lr=1e-4, weight_decay=1e-4),
    clip_grad=dict(max_norm=0.1),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
)
param_scheduler = [dict(type="MultiStepLR", milestones=[11], gamma=0.1)]
