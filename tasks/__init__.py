"""The built-in tasks, written against the same interface as a user's.

Each package has a `task.py` (knobs, and the `Task` methods), a `reading.py` (from files to a
`DataIndex`), a `samples.py` (from an item to arrays) and a `models.py`. Only models, losses and
metrics import torch, and `task.py` imports those when they are needed.

To add a task, copy `image_classification`, the smallest. Give it a default space in
`search_spaces/`, and list it in pyproject.toml as a package and under `sweeper.tasks`.
"""
