description: TransFT, one ResNet10 scored with the query batch's statistics
encoders:
  - backbone: resnet10
    pretrainer: {name: supervised, optimizer: adam}
    finetuner:
      name: last-block
      batch_norm: batch
      init: random
      optimizer: sgd
      epochs: 100
      batch_size: 4
      clean_copies: 1
      lr: 0.01
      classifier_lr: 0.01
      classifier_decay: 1e-3
head: linear-ensemble
scales:
  cpu:
    encoders.0.backbone: {size: 32, stem: small, width: 24}
    encoders.0.pretrainer: {epochs: 10, batch_size: 64, schedule: triangle, lr: 3e-3}
    encoders.0.finetuner: {epochs: 40, batch_size: 13}
