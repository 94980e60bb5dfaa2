_base_ = "r50_r3det.py"

for _head in [_base_.model.bbox_head_init, *_base_.model.bbox_head_refine]:
    _head.reg_decoded_bbox = True
    _head.loss_bbox = dict(type="mmrotate.GDLoss_v1", loss_type="kld", fun="log1p", tau=1.0)
del _head
