"""`sweeper init`: a sweep file or task to start from. Start at `run.py`."""
