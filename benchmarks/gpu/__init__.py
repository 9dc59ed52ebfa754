"""Each task's epoch on a GPU, and what `make test-gpu` shares with that benchmark."""
