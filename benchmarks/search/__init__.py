"""Replays searches in simulated time on tables of recorded training runs."""
