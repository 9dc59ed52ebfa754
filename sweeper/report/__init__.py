"""A sweep's results as sentences, tables and plots."""
