"""A user's own data sets, model and metric as a task."""
