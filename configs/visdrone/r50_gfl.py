# Inferred: MMDetection's COCO recipe.
_base_ = [
    "../_base_/detectors/gfl.py",
    "../_base_/backbones/r50.py",
    "../_base_/datasets/visdrone.py",
    "../_base_/schedules/sgd_1x.py",
    "../_base_/runtime.py",
]

model = dict(backbone=_base_.backbone, neck=dict(in_channels=_base_.backbone_channels))
optim_wrapper = dict(optimizer=dict(lr=0.01))
auto_scale_lr = dict(base_batch_size=16)
default_scope = "mmdet"
_base_.optim_wrapper.clip_grad = None
_base_.param_scheduler[0].start_factor = 0.001
