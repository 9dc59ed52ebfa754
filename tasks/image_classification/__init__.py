"""Classify images. The score is top-1 accuracy on held-out images."""

from .task import ImageClassification

__all__ = ["ImageClassification"]
