"""Find how accurate a vision training job can be at each speed, within a time budget."""

__version__ = "0.1.0"
