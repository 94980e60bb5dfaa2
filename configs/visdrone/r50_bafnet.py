# BAFNet as its authors trained it, on DetectoRS. Inferred: one GPU.
_base_ = [
    "../_base_/detectors/bafnet.py",
    "../_base_/backbones/r50.py",
    "../_base_/datasets/visdrone.py",
    "../_base_/schedules/sgd_1x.py",
    "../_base_/runtime.py",
]

_backbone = dict(
    _base_.backbone,
    type="legnet_mmrotate.DetectoRSResNet",
    conv_cfg=dict(type="ConvAWS"),
    sac=dict(type="SAC", use_deform=True),
    stage_with_sac=(False, True, True, True),
)
_pyramid = dict(
    _base_.model.neck,
    type="RFP",
    in_channels=_base_.backbone_channels,
    rfp_steps=2,
    aspp_out_channels=64,
    aspp_dilations=(1, 3, 6, 1),
    rfp_backbone=dict(_backbone, rfp_inplanes=256),
)
model = dict(backbone=dict(_backbone, output_img=True), neck=[_pyramid, _base_.fusion])
default_scope = "mmdet"
_base_.optim_wrapper.clip_grad = None
_base_.param_scheduler[0].update(start_factor=0.001, end=5000)
del _backbone, _pyramid
