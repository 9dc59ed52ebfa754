"""A sweep from start to finish. `run.py` calls its stages in order."""
