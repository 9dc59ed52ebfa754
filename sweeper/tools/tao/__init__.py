"""`sweeper tao`: showing a TAO spec, and writing a pick into it. Start at `run.py`."""
