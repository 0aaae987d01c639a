description: Frozen DINOv2 and ResNet18, ridge at nine depths, and the booster
encoders:
  - backbone: {name: resnet18.tv_in1k, size: 128, depths: [1, 2, 3], pooling: [centre, spread]}
    finetuner: ridge
  - backbone:
      {name: vit_small_patch14_dinov2.lvd142m, size: 154, depths: [2, 5, 8, 11], pooling: [centre]}
    finetuner: ridge
head: booster
