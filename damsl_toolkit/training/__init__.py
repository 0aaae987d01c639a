"""`train`: pre-training of encoders and meta-training of heads."""
