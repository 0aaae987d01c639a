description: DAMSL v2 (Aug) computed as the authors' code does it; the speed baseline
extends: damsl-v2-aug
precision: float32
encoders:
  - backbone: resnet10
    pretrainer: {name: supervised, optimizer: adam}
    finetuner: &released
      {name: full, optimized: false, batch_norm: batch, init: random, lr: 0.01, classifier_lr: 0.01}
  - backbone: resnet10
    pretrainer: {name: supervised, optimizer: sgd}
    finetuner: {<<: *released, name: last-block}
