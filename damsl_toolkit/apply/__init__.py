"""The pipeline on a user's own images or scores, from choosing labels to an exported model."""
