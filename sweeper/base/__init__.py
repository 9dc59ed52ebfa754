"""Plumbing that knows nothing of sweeps: errors, files, text, units and records."""
