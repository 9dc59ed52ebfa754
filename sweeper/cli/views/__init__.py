"""What each command prints of its result, as text or as JSON."""
