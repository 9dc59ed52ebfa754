"""The Task interface and the one training loop that serves every task."""
