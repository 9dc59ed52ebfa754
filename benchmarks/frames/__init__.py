"""A recorded table with a frames axis, and the planner replayed on it."""
