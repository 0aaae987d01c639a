"""Recipes: reading YAML, applying changes, and checking the result. No torch here."""
