"""From a dataset to the images of one episode."""
