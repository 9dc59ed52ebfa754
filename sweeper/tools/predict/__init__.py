"""`sweeper predict`: using a trained model on new files. Start at `run.py`."""
