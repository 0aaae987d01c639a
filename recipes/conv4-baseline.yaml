description: The Baseline of Chen et al. 2019, a supervised Conv-4 and a linear classifier
encoders:
  - backbone: conv4
    pretrainer: {name: supervised, optimizer: adam}
    finetuner:
      name: linear
      init: random
      optimizer: sgd
      epochs: 100
      batch_size: 4
      clean_copies: 1
      classifier_lr: 0.01
      classifier_decay: 1e-3
head: linear-ensemble
scales:
  cpu:
    # Three cycles of the rate, of 6, 4 and 3 epochs.
    encoders.0.pretrainer: &cycle
      {name: supervised, epochs: 6, batch_size: 32, schedule: triangle, lr: 2e-3, least_crop: 0.6}
    encoders.0.pretrainer.epochs: 3
    encoders.0.pretrainer.after: *cycle
    encoders.0.pretrainer.after.epochs: 4
    encoders.0.pretrainer.after.after: *cycle
