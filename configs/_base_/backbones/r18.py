backbone = dict(
    type="legnet_mmrotate.ResNet",
    depth=18,
    frozen_stages=1,
    norm_eval=True,
    init_cfg=dict(
        type="Pretrained", checkpoint="https://download.pytorch.org/models/resnet18-f37072fd.pth"
    ),
)
backbone_channels = [64, 128, 256, 512]
