description: ProtoNet, an episodically trained ResNet10 with no fine-tuning
encoders:
  - backbone: resnet10
    pretrainer: protonet
    finetuner: prototype
head: linear-ensemble
scales:
  cpu:
    encoders.0.backbone: {size: 32, stem: small, width: 24}
    encoders.0.pretrainer: {epochs: 25, queries: 8, schedule: triangle, lr: 2e-3}
