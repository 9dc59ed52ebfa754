"""`sweeper train`: training one config to the end. Start at `run.py`."""
