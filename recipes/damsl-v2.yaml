description: DAMSL v2, a GNN on the scores of L-Ensem v2's encoders
extends: l-ensem-v2
head: gnn
