description: DAMSL on two hub ResNet18s, with a shipped GNN; needs no training
encoders:
  - backbone: {name: resnet18.tv_in1k, size: 112, tail: layer4.1}
    finetuner: &gentle {name: last-block, lr: 3e-4, epochs: 2, batch_size: 25, clean_copies: 1}
  - backbone: {name: resnet18.a1_in1k, size: 112, tail: layer4.1}
    finetuner: *gentle
augment: {copies: 3}
head: {name: gnn, weights: damsl-pretrained}
meta_train:
  episodes: 12000
  bank: 1000
  validation: 60
  batch: 2
  lr: 5e-3
  decay: true
  finetuner: {name: linear, epochs: 2, batch_size: 25, clean_copies: 4, classifier_lr: 3e-3}
