"""`evaluate` and `audit`: episodes in, results out."""
