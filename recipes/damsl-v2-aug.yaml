description: DAMSL v2 with augmentation
extends: damsl-v2
augment: {copies: 17}
scales:
  cpu: {augment.copies: 7}
