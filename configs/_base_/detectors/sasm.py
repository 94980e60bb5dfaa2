_base_ = "reppoints.py"

model = dict(
    bbox_head=dict(
        type="mmrotate.SAMRepPointsHead",
        transform_method="rotrect",
        loss_bbox_init=dict(type="legnet_mmrotate.BCConvexGIoULoss"),
    ),
    train_cfg=dict(refine=dict(assigner=dict(type="mmrotate.SASAssigner", topk=9))),
)
