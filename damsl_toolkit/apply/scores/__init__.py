"""What `boost` and `ScoreBooster` share: the pipeline on scores and embeddings."""
