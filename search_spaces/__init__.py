"""The default search space of each built-in task."""
