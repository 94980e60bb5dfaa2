# LEGNet paper, Table II: 78.96 mAP on the DOTA-v1.0 test set (the paper's figure).
_base_ = "legnet_s_orcnn.py"

model = dict(
    backbone=dict(
        arch="tiny",
        init_cfg=dict(
            checkpoint="https://github.com/lwCVer/LEGNet/releases/download/pre-train/LWEGNet_tiny.pth"
        ),
    ),
    neck=dict(in_channels=[32, 64, 128, 256]),
)
