_base_ = [
    "../_base_/detectors/orcnn.py",
    "../_base_/backbones/legnet_s.py",
    "../_base_/datasets/dota.py",
    "../_base_/schedules/legnet_3x.py",
    "../_base_/runtime.py",
]

model = dict(backbone=_base_.backbone, neck=dict(in_channels=_base_.backbone_channels))
