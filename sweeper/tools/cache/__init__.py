"""`sweeper cache`: listing and clearing the cache of decoded frames. Start at `run.py`."""
