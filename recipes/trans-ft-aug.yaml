description: TransFT with augmentation, fine-tuned as DAMSL's encoders are
extends: trans-ft
encoders:
  - backbone: resnet10
    pretrainer: {name: supervised, optimizer: adam}
    finetuner:
      name: last-block
      batch_norm: batch
      init: random
      lr: 0.01
      classifier_lr: 0.01
      classifier_decay: 1e-3
augment: {copies: 17}
scales:
  cpu:
    encoders.0.finetuner: {epochs: 5, batch_size: 25}
    augment.copies: 7
