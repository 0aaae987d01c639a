description: L-Ensem v2 with augmentation
extends: l-ensem-v2
augment: {copies: 17}
scales:
  cpu: {augment.copies: 7}
