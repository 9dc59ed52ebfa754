"""Give each pixel a class. The score is mean intersection over union on held-out images."""

from .task import Segmentation

__all__ = ["Segmentation"]
