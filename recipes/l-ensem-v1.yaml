description: L-Ensem v1, the summed softmax of a ResNet10 and its MAML-trained copy
encoders:
  - backbone: resnet10
    pretrainer: &supervised {name: supervised, optimizer: sgd}
    finetuner: &published
      {name: last-block, batch_norm: support, init: random, lr: 0.01, classifier_lr: 0.01}
  - backbone: resnet10
    pretrainer:
      name: maml
      after: *supervised
      finetuner: {<<: *published, batch_norm: batch, epochs: 15, clean_copies: 1}
    finetuner: *published
head: linear-ensemble
meta_train: {episodes: 20000, augmented: true, finetuner: {epochs: 15, clean_copies: 1}}
scales:
  cpu:
    encoders.*.backbone: {size: 32, stem: small, width: 24}
    encoders.0.pretrainer: &short {epochs: 10, batch_size: 64, schedule: triangle, weight_decay: 5e-4}
    encoders.1.pretrainer:
      {after: *short, epochs: 4, lr: 3e-4, schedule: triangle, finetuner: {batch_size: 25}}
    encoders.*.finetuner.batch_size: 25
    meta_train:
      {episodes: 4000, bank: 400, validation: 20, batch: 2, lr: 5e-3, decay: true, augmented: false}
