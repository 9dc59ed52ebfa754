"""Measured targets. Run each with nothing else on the machine."""
