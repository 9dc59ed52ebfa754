"""`sweeper diagnose -- COMMAND`: diagnosing any program from outside. Start at `run.py`."""
