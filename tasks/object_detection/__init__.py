"""Find objects in images. The score is mAP@0.5 on held-out images."""

from .task import ObjectDetection

__all__ = ["ObjectDetection"]
