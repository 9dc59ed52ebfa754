"""Turns a detector's outputs into detections, and those into mAP with its jackknife."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray
from torch import Tensor

from .items import ANY_CLASS, CLASS, IGNORED, MOST_DETECTIONS, PADDING, ROLE
from .models import Outputs
from .suppression import SCORE, best_candidates, suppressed, suppressed_at_once

Rows = NDArray[np.float32]  # of one image's detections, or of its boxes

_MATCH_IOU = 0.5


def detect(outputs: Outputs, on_cpu: bool = False) -> list[Tensor]:
    """Each image's detections after NMS, as rows of corners (shares of the image), class, score."""
    rows = best_candidates(outputs)
    return [suppressed(found) for found in (rows.cpu() if on_cpu else rows)]


class MeanAveragePrecision:
    """Gathers COCO's mAP, in the original images' pixels, over the classes that have an object."""

    def __init__(self, classes: int, nms_on_cpu: bool) -> None:
        self._classes, self._nms_on_cpu = classes, nms_on_cpu
        self._images: list[tuple[Rows, Rows]] = []

    def update(self, outputs: Outputs, targets: list[Tensor]) -> None:
        rows, (boxes, sizes) = best_candidates(outputs), targets
        is_nms_left = self._nms_on_cpu or rows.is_cpu
        if not is_nms_left:
            rows = suppressed_at_once(rows)
        # One copy for all, since the host waits for each.
        parts = [rows.flatten(1), boxes.flatten(1).float(), sizes.float()]
        copied = torch.cat(parts, dim=1).cpu().split([it.shape[1] for it in parts], dim=1)
        for found, flat_boxes, size in zip(*copied, strict=True):
            found, wanted = found.view(rows.shape[1:]), flat_boxes.view(boxes.shape[1:]).numpy()
            found = suppressed(found) if is_nms_left else found[found[:, SCORE] > 0]
            self.add(found.numpy(), wanted[wanted[:, ROLE] != PADDING], size.numpy())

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
                kinds = np.unique(found[:, CLASS]) if kind == ANY_CLASS else [kind]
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


def leave_out_map50(images: Sequence[tuple[Rows, Rows]], groups: int) -> list[float]:
    """mAP@0.5 without each group in turn, from each image's detections and boxes.

    Image `i` is in group `i % groups`. It takes the area under the whole precision-recall curve:
    COCO's 101 samples of the curve move in steps, which a jackknife would take for variance.
    """
    detections, objects = [], []
    for number, (found, boxes) in enumerate(images):
        matched = _matched(found, boxes)
        detections.append(np.column_stack([matched, np.full(len(matched), number % groups)]))
        kinds = boxes[boxes[:, ROLE] != IGNORED, CLASS]
        objects.append(np.column_stack([kinds, np.full(len(kinds), number % groups)]))
    ranked = np.concatenate(detections)
    ranked = ranked[np.argsort(-ranked[:, 1], kind="stable")].astype(int)
    object_kinds, object_groups = np.concatenate(objects).astype(int).T
    area_sums, class_counts = np.zeros(groups), np.zeros(groups)
    for kind in np.unique(object_kinds):
        in_group = np.bincount(object_groups[object_kinds == kind], minlength=groups)
        remaining = in_group.sum() - in_group
        _, _, is_hit, group_of = ranked[ranked[:, 0] == kind].T
        area_sums += _precision_sums(is_hit, group_of, groups) / np.maximum(remaining, 1)
        class_counts += remaining > 0
    return [float(score) for score in area_sums / np.maximum(class_counts, 1)]


def _matched(found: Rows, boxes: Rows) -> NDArray[np.float64]:
    """A row for each detection that counts: class, score, and 1 if it finds an object.

    As in COCO, the surest detection chooses first, and a miss in an ignored region is dropped.
    """
    found = found[np.argsort(-found[:, SCORE], kind="stable")]
    starts = np.maximum(found[:, None, :2], boxes[None, :, :2])
    ends = np.minimum(found[:, None, 2:4], boxes[None, :, 2:4])
    overlap = (ends - starts).clip(min=0).prod(axis=2)
    found_area, box_area = ((rows[:, 2:4] - rows[:, :2]).prod(axis=1) for rows in (found, boxes))
    is_region = boxes[:, ROLE] == IGNORED
    union = found_area[:, None] + np.where(is_region, 0, box_area - overlap)
    fits_class = (found[:, None, CLASS] == boxes[:, CLASS]) | (boxes[:, CLASS] == ANY_CLASS)
    ious = fits_class * overlap / np.maximum(union, 1e-12)
    is_excused = (ious[:, is_region] >= _MATCH_IOU).any(axis=1)
    ious = ious[:, ~is_region]
    is_hit = np.zeros(len(found), bool)
    for index in np.flatnonzero((ious >= _MATCH_IOU).any(axis=1)):
        best = ious[index].argmax()
        if ious[index, best] >= _MATCH_IOU:
            is_hit[index], ious[:, best] = True, 0
    rows = np.column_stack([found[:, CLASS], found[:, SCORE], is_hit]).astype(np.float64)
    return rows[np.flatnonzero(is_hit | ~is_excused)]


def _precision_sums(
    is_hit: NDArray[np.int64], group_of: NDArray[np.int64], groups: int
) -> NDArray[np.float64]:
    """For one class's ranked detections, the sum of interpolated precision over its hits,
    without each group in turn. The work grows with groups × hits, not with all detections."""
    places = np.flatnonzero(is_hit)
    left_out = np.zeros((groups, len(places) + 1))  # detections between one hit and the next
    np.add.at(left_out, (group_of, np.searchsorted(places, np.arange(len(is_hit)))), 1)
    ranks = places + 1 - left_out.cumsum(axis=1)[:, :-1]
    is_kept = group_of[places] != np.arange(groups)[:, None]
    precision = is_kept * is_kept.cumsum(axis=1) / np.maximum(ranks, 1)
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return np.asarray((envelope * is_kept).sum(axis=1))
