"""Two sweeps side by side, for `sweeper compare`."""
