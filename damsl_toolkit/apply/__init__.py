"""`fit`, `predict` and `boost`: the pipeline on a user's own images or scores."""
