_base_ = [
    "../_base_/detectors/cascade_rcnn.py",
    "../_base_/backbones/r50.py",
    "../_base_/datasets/fair1m.py",
    "../_base_/schedules/sgd_1x.py",
    "../_base_/runtime.py",
]

model = dict(backbone=_base_.backbone, neck=dict(in_channels=_base_.backbone_channels))
for _head in _base_.model.roi_head.bbox_head:
    _head.num_classes = 37
del _head
train_dataloader = dict(dataset=dict(pipeline=_base_.flip_pipeline))
