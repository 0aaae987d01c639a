description: DAMSL v1 with augmentation
extends: damsl-v1
augment: {copies: 17}
scales:
  cpu: {augment.copies: 7}
