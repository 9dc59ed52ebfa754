"""Writing a smaller copy of a data set."""
