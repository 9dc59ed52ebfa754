"""`sweeper prepare`: a resized copy of a data set. Start at `run.py`."""
