"""`sweeper diagnose -- COMMAND`: diagnosing any program. Start at `run.py`."""
