description: DAMSL v1, a GNN on the scores of L-Ensem v1's encoders
extends: l-ensem-v1
head: gnn
