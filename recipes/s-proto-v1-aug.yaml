description: S-Proto, class means of embedded scores in place of the GNN
extends: damsl-v1-aug
head: score-protonet
