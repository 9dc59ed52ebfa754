"""Timing the training loop and its stages, for probes, `diagnose` and `scale`."""
