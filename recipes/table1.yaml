description: The 13 rows of the paper's Table 1
recipes:
  - protonet
  - trans-ft
  - l-ensem-v1
  - damsl-v1
  - l-ensem-v2
  - damsl-v2
  - trans-ft-aug
  - l-ensem-v1-aug
  - ft-gnn-v1-aug
  - s-proto-v1-aug
  - damsl-v1-aug
  - l-ensem-v2-aug
  - damsl-v2-aug
