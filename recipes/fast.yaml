description: One frozen ResNet18, ridge at four depths, and the booster
encoders:
  - backbone: {name: resnet18.tv_in1k, size: 128, depths: [1, 2, 3], pooling: [centre, spread]}
    finetuner: ridge
head: booster
