# Table X, without the LoG stem and without EGA.
_base_ = "legnet_t_orcnn.py"

model = dict(
    backbone=dict(
        stem="conv",
        filters="random",
        init_cfg=dict(checkpoint="work_dirs/imagenet/legnet_t_neither_100e/epoch_100.pth"),
    )
)
