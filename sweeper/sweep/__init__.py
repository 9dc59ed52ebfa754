"""What each command does. `run.py` tells the story of a sweep, one call a stage."""
