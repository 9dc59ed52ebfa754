"""`sweeper inspect`: how a data set is read. Start at `run.py`."""
