"""A user's own program as a trial: starting it, and reading what it reports. Imports no torch."""
