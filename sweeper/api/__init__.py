"""`sweeper.run` and `sweeper.load`."""
