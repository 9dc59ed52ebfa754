"""Copying sweeps to MLflow, and showing its UI. No other package imports MLflow.

`sync.py` starts `sync_process.py`, which follows the journal (`live.py`) and copies it
(`mirror.py`) to its runs (`runs.py`).
"""
