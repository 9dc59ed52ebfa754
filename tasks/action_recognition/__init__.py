"""Classify short videos. The score is top-1 accuracy on held-out videos."""

from .task import ActionRecognition

__all__ = ["ActionRecognition"]
