"""One package for each command that is not a sweep. None imports another."""
