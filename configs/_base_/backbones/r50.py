backbone = dict(
    type="legnet_mmrotate.ResNet",
    depth=50,
    frozen_stages=1,
    norm_eval=True,
    init_cfg=dict(
        type="Pretrained", checkpoint="https://download.pytorch.org/models/resnet50-0676ba61.pth"
    ),
)
backbone_channels = [256, 512, 1024, 2048]
