"""A module for each format of labels. Its `LAYOUT` reads a `LabelledSet`; see `labelme.py`."""
