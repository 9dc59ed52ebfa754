"""The layouts of segmentation data, one a module."""
