"""Find objects in images. The score is mAP@0.5 on held-out images.

- Data: `reading.py` lists the steps. Each label format has a module in `layouts/`; the
  parsers that segmentation shares are in `../annotations/`.
- Models: `models.py`, with `anchor_head.py` and `grid_head.py` for each detector's loss.
"""

from .task import ObjectDetection

__all__ = ["ObjectDetection"]
