"""Classify images. The score is top-1 accuracy on held-out images.

Each layout of data (class folders, CSV lists, parquet and others) is a module in `layouts/`.
"""

from .task import ImageClassification

__all__ = ["ImageClassification"]
