"""The built-in tasks, written against the same interface as a user's."""
