# Table X, without the LoG stem. Inferred: a batch norm follows the 4×4 convolution.
_base_ = "legnet_t_orcnn.py"

model = dict(
    backbone=dict(
        stem="conv",
        init_cfg=dict(checkpoint="work_dirs/imagenet/legnet_t_no_stem_100e/epoch_100.pth"),
    )
)
