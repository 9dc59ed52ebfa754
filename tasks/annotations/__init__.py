"""Parsers of the label formats that hold boxes and outlines, for the tasks that share them."""
