"""Classify images. The score is top-1 accuracy on held-out images.

Data layouts (class folders, CSV lists) are in `reading.py`, which says how to add one.
"""

from .task import ImageClassification

__all__ = ["ImageClassification"]
