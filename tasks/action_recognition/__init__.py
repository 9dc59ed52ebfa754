"""Classify short videos. The score is top-1 accuracy on held-out videos.

Each data layout has a module in `layouts/`.
"""

from .task import ActionRecognition

__all__ = ["ActionRecognition"]
