"""Runs one job in a supervised child process.

`supervisor` sends a `job` through its `launcher` to the `fork_server`, the first to import torch.
That forks `child` for our own loop, or `command_child` for a user's command.
"""
