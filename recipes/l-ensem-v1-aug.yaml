description: L-Ensem v1 with augmentation
extends: l-ensem-v1
augment: {copies: 17}
scales:
  cpu: {augment.copies: 7}
