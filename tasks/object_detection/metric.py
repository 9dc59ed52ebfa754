"""From a detector's outputs to detections, and from those to mAP."""

import math
from typing import Any, Self

import numpy as np
import torch
from faster_coco_eval import COCO, COCOeval_faster
from torch import Tensor
from torchvision.ops import batched_nms

from .items import ANY_CLASS, IGNORED, MOST_DETECTIONS, PADDING, ROLE
from .jackknife import Rows, leave_out_map50
from .models import Outputs

_LEAST_SCORE, _MOST_CANDIDATES, _SAME_OBJECT_IOU = 0.001, 1000, 0.5


def detect(outputs: Outputs, on_cpu: bool = False) -> list[Tensor]:
    """Each image's detections after NMS, as rows of corners (shares of the image), class, score."""
    boxes, scores = outputs.candidates()
    classes = scores.shape[2]
    best, places = scores.flatten(1).topk(min(_MOST_CANDIDATES, scores[0].numel()))
    boxes = boxes.gather(1, (places // classes)[..., None].expand(-1, -1, 4)).clamp(0, 1)
    rows = torch.cat([boxes, (places % classes)[..., None], best[..., None]], dim=2)
    detections = []
    for found in rows.cpu() if on_cpu else rows:
        found = found[found[:, 5] >= _LEAST_SCORE]
        kept = batched_nms(found[:, :4], found[:, 5], found[:, 4], _SAME_OBJECT_IOU)
        detections.append(found[kept[:MOST_DETECTIONS]])
    return detections


class MeanAveragePrecision:
    """Gathers COCO's mAP, in the original images' pixels, over the classes that have an object."""

    def __init__(self, classes: int, nms_on_cpu: bool) -> None:
        self._classes, self._nms_on_cpu = classes, nms_on_cpu
        self._images: list[tuple[Rows, Rows]] = []

    def update(self, outputs: Outputs, targets: list[Tensor]) -> None:
        boxes, sizes = (it.cpu().numpy() for it in targets)
        detections = detect(outputs, self._nms_on_cpu)
        for found, wanted, size in zip(detections, boxes, sizes, strict=True):
            self.add(found.cpu().numpy(), wanted[wanted[:, ROLE] != PADDING], size)

    def add(self, detections: Rows, boxes: Rows, size: Any) -> None:
        """Takes one image's detections and target boxes, with its width and height."""
        scale = np.array([*size, *size, 1, 1], np.float32)
        self._images.append((np.nan_to_num(detections) * scale, boxes * scale))

    def merge(self, other: Self) -> None:
        self._images += other._images

    def compute(self) -> dict[str, float]:
        truths, detections = [], []
        for image, (found, wanted) in enumerate(self._images):
            for *corners, kind, score in found.tolist():
                detections.append(_annotation(image, kind, corners) | {"score": score})
            for *corners, kind, role in wanted.tolist():
                crowd = {"iscrowd": int(role == IGNORED)}
                kinds = np.unique(found[:, 4]) if kind == ANY_CLASS else [kind]
                truths += [_annotation(image, each, corners) | crowd for each in kinds]
        evaluator = COCOeval_faster(self._coco(truths), self._coco(detections), "bbox")
        evaluator.params.areaRng = [[0, math.inf]]  # no figures by size
        evaluator.params.maxDets = [MOST_DETECTIONS]
        evaluator.evaluate()
        evaluator.accumulate()
        precision = evaluator.eval["precision"][..., 0, 0]  # by threshold, recall and class
        precision = precision[..., precision[0, 0] > -1]
        if not precision.size:
            return {"map50": 0.0, "map50_95": 0.0}
        return {"map50": float(precision[0].mean()), "map50_95": float(precision.mean())}

    def leave_out_scores(self, most_groups: int) -> list[float]:
        groups = min(len(self._images), most_groups)
        return leave_out_map50(self._images, groups) if groups else []

    def _coco(self, annotations: list[dict[str, Any]]) -> Any:
        for number, annotation in enumerate(annotations, start=1):
            annotation["id"] = number
        coco = COCO()
        coco.dataset = {
            "images": [{"id": it} for it in range(len(self._images))],
            "categories": [{"id": it} for it in range(self._classes)],
            "annotations": annotations,
        }
        coco.createIndex()
        return coco


def _annotation(image: int, kind: float, corners: list[float]) -> dict[str, Any]:
    left, top, right, bottom = corners
    box = [left, top, right - left, bottom - top]
    return {"image_id": image, "category_id": int(kind), "bbox": box, "area": box[2] * box[3]}
