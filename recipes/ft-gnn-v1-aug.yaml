description: FT-GNN, the GNN on fine-tuned features in place of scores
extends: damsl-v1-aug
head: {inputs: features, width: 96}
scales:
  cpu: {head.width: 48}
