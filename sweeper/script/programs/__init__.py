"""The training programs that we know, as one table of data, and their logs read by it."""
