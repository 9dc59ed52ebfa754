"""Runs a sweep's jobs on Ray, here or on a cluster. No other package imports Ray."""
