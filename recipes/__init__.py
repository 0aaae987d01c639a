"""The shipped recipes and their trained heads."""
