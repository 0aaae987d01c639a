"""`assess`: how good the answers are, by labels that a person has checked."""
