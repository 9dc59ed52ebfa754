"""`sweeper tao`: `overview.py` is `show`; `run.py` is `apply` and `sweep`."""
