"""`sweeper scale`: whether more GPUs pay. Start at `run.py`."""
