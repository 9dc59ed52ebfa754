"""The jackknife behind mAP's confidence interval, from one matching of detections to objects."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .items import ANY_CLASS, CLASS, IGNORED, ROLE

Rows = NDArray[np.float32]

_SCORE = 5  # a detection has it where a box has its role
_MATCH_IOU = 0.5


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
    found = found[np.argsort(-found[:, _SCORE], kind="stable")]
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
    rows = np.column_stack([found[:, CLASS], found[:, _SCORE], is_hit]).astype(np.float64)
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
