"""A module for each layout of labelled images. Its `LAYOUT` lists a `ListedItem` for each."""
