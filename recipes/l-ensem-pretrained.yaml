description: The ablation of damsl-pretrained, which sums the encoders' softmax outputs
extends: damsl-pretrained
head: linear-ensemble
