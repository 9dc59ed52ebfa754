"""Uses a trained detector on new images."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sweeper.data.media.geometry import input_size
from sweeper.data.media.image_file import ImageFile
from sweeper.data.media.source import Size, Source
from sweeper.training.inference.predictor import Arrays, Detections, Geometry, Prediction, Predictor

from .items import CLASS, MOST_DETECTIONS, BoxedImage
from .models import Outputs
from .suppression import LEAST_SCORE, SAME_OBJECT_IOU, SCORE, best_candidates, suppressed

# `suppressed`, for a batch. Classes are moved apart, so that one NMS gives an image's best boxes.
_SUPPRESSION = f"""
suppression (float[batch, ?, 6] rows)
    => (int64[found] images, float[found, 4] boxes, int64[found] labels, float[found] scores) {{
    widths = Constant <value_ints = [4, 1, 1]> ()
    corners, classes, confidences = Split <axis = 2> (rows, widths)
    gap = Constant <value_float = 2.0> ()
    offsets = Mul (classes, gap)
    apart = Add (corners, offsets)
    as_one_class = Transpose <perm = [0, 2, 1]> (confidences)
    most = Constant <value_ints = [{MOST_DETECTIONS}]> ()
    iou = Constant <value_floats = [{SAME_OBJECT_IOU}]> ()
    least = Constant <value_floats = [{LEAST_SCORE}]> ()
    kept = NonMaxSuppression (apart, as_one_class, most, iou, least)
    image_column = Constant <value_int = 0> ()
    images = Gather <axis = 1> (kept, image_column)
    place_columns = Constant <value_ints = [0, 2]> ()
    places = Gather <axis = 1> (kept, place_columns)
    chosen = GatherND (rows, places)
    corner_columns = Constant <value_ints = [0, 1, 2, 3]> ()
    boxes = Gather <axis = 1> (chosen, corner_columns)
    class_column = Constant <value_int = {CLASS}> ()
    numbers = Gather <axis = 1> (chosen, class_column)
    labels = Cast <to = 7> (numbers)
    score_column = Constant <value_int = {SCORE}> ()
    scores = Gather <axis = 1> (chosen, score_column)
}}
"""
_SAME_ROW, _SAME_SCORE, _LEAST_MATCHED = 2e-3, 1e-5, 0.9


class BoxPredictor(Predictor):
    """Finds boxes in the original picture's pixels."""

    gives = "boxes"
    onnx_outputs: ClassVar = {
        "images": "[found]: each box's place in the batch",
        "boxes": "[found, 4]: left, top, right and bottom after NMS, as shares of the picture",
        "labels": "[found]: each box's class number",
        "scores": "[found]: each box's score",
        "candidates": "[batch, candidates, 6]: corners, class number and score before NMS",
    }
    onnx_tail = _SUPPRESSION

    def item(self, source: Source) -> BoxedImage:
        assert isinstance(source, ImageFile)
        return BoxedImage(source.path.name, self.classes[0], "", source, b"", None)

    def predictions(self, outputs: Outputs, sizes: Sequence[Size]) -> list[Prediction]:
        return [
            Detections(suppressed(rows).numpy() * np.array([*size, *size, 1, 1], np.float32))
            for rows, size in zip(best_candidates(outputs).cpu(), sizes, strict=True)
        ]

    def exported(self, outputs: Outputs) -> dict[str, Tensor]:
        return {"candidates": best_candidates(outputs)}

    def geometry(self) -> Geometry:
        return {"resize": input_size(self.knobs)}

    def agrees_with(self, outputs: Outputs, found: Arrays) -> bool:
        kept = np.column_stack([found["boxes"], found["labels"], found["scores"]])
        return all(
            _are_alike(rows.numpy(), found["candidates"][image])
            and _are_alike(suppressed(rows).numpy(), kept[found["images"] == image])
            for image, rows in enumerate(best_candidates(outputs))
        )


def _are_alike(wanted: NDArray[Any], found: NDArray[Any]) -> bool:
    """Rounding can reorder boxes of equal score, and tip one over a threshold."""
    if not len(wanted) or not len(found):
        return len(wanted) + len(found) <= 1
    is_matched = np.abs(wanted[:, None] - found).max(axis=2).min(axis=1) <= _SAME_ROW
    is_last = np.abs(wanted[:, SCORE] / found[:, SCORE].min().clip(min=1e-30) - 1) <= _SAME_SCORE
    missing = np.count_nonzero(~(is_matched | is_last)) + max(0, len(found) - len(wanted))
    return bool(missing <= (1 - _LEAST_MATCHED) * len(wanted))
