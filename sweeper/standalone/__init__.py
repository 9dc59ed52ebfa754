"""Running jobs outside a sweep, on this machine and without Ray."""
