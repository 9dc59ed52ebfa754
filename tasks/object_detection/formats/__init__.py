"""A file a label format: how it is read, and how it is written for a resized image."""
