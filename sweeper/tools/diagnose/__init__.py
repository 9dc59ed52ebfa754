"""`sweeper diagnose TASK`: why a training is slow, and what would help. Start at `run.py`."""
