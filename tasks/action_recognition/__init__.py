"""Classify short videos. The score is top-1 accuracy on held-out videos.

Each data layout has a module (`folders.py`, `csv_list.py`); `reading.py` says how to add one.
"""

from .task import ActionRecognition

__all__ = ["ActionRecognition"]
