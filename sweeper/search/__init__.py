"""What to run next, decided from records alone."""
