description: L-Ensem v2, the summed softmax of an Adam-trained and an SGD-trained ResNet10
encoders:
  - backbone: resnet10
    pretrainer: {name: supervised, optimizer: adam}
    finetuner: &published
      {name: last-block, batch_norm: support, init: random, lr: 0.01, classifier_lr: 0.01}
  - backbone: resnet10
    pretrainer: {name: supervised, optimizer: sgd}
    finetuner: *published
head: linear-ensemble
meta_train: {episodes: 20000, augmented: true, finetuner: {epochs: 15, clean_copies: 1}}
scales:
  cpu:
    encoders.*.backbone: {size: 32, stem: small, width: 24}
    encoders.*.pretrainer: {epochs: 10, batch_size: 64, schedule: triangle}
    encoders.0.pretrainer.lr: 3e-3
    encoders.1.pretrainer.weight_decay: 5e-4
    encoders.*.finetuner.batch_size: 25
    meta_train:
      {episodes: 4000, bank: 400, validation: 20, batch: 2, lr: 5e-3, decay: true, augmented: false}
  64px:
    encoders.*.backbone.size: 64
    encoders.*.pretrainer: {epochs: 7, batch_size: 64, schedule: triangle, least_crop: 0.5}
    encoders.0.pretrainer.lr: 2e-3
    encoders.1.pretrainer.weight_decay: 5e-4
    encoders.*.finetuner.batch_size: 25
    meta_train:
      {episodes: 2000, bank: 200, validation: 10, batch: 2, lr: 5e-3, decay: true, start_shots: 5}
