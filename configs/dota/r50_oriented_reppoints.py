_base_ = [
    "../_base_/detectors/oriented_reppoints.py",
    "../_base_/backbones/r50.py",
    "../_base_/datasets/dota.py",
    "../_base_/schedules/sgd_1x.py",
    "../_base_/runtime.py",
]

model = dict(backbone=_base_.backbone, neck=dict(in_channels=_base_.backbone_channels))
train_dataloader = dict(dataset=dict(pipeline=_base_.quadrilateral_pipeline))
optim_wrapper = dict(optimizer=dict(lr=0.008))
