"""Give each pixel a class. The score is mean intersection over union on held-out images.

`reading.py` lists the steps that read a data set, and says which of them a new layout changes.
"""

from .task import Segmentation

__all__ = ["Segmentation"]
