"""A sweep's folder and its journal."""
