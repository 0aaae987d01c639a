"""`suggest`: which images to label, and the page to label them on."""
