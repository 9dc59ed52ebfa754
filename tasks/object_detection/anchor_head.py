"""Predictions in the manner of YOLOv4-tiny: three anchors a cell, at three strides."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from .items import CLASS, OBJECT, ROLE
from .overlap import (
    cell_grid,
    centres_and_sizes,
    complete_iou,
    corners,
    ignored_cells,
    pair,
    quality_focal_loss,
)

ANCHORS_A_CELL = 3
OBJECTNESS = 4  # after a box's four numbers, and before the classes
_REACH = 4.0  # how many times larger than its anchor a box can be predicted
_FITS = 2.0  # an anchor within this factor of an object learns it, and so does the nearest
_BOX_WEIGHT = 2.0


class AnchorOutputs(NamedTuple):
    levels: list[Tensor]  # each [batch, anchors, rows, columns, 5 + classes]
    anchors: Tensor  # [levels, anchors, 2], in input pixels
    width: int
    height: int

    def candidates(self) -> tuple[Tensor, Tensor]:
        """Corners as shares of the image, [batch, n, 4], and scores, [batch, n, classes]."""
        size, boxes, scores = pair(self.width, self.height, self.anchors.device), [], []
        for level, anchors in zip(self.levels, self.anchors, strict=True):
            rows, columns = level.shape[2:4]
            cells = cell_grid(rows, columns, level.device)
            found = _boxes(level.float(), cells, anchors[:, None, None], self.width // columns)
            chances = level[..., OBJECTNESS:].float().sigmoid()
            boxes.append(found.flatten(1, 3) / size.repeat(2))
            scores.append((chances[..., :1] * chances[..., 1:]).flatten(1, 3))
        return torch.cat(boxes, 1), torch.cat(scores, 1)

    def loss(self, boxes: Tensor) -> Tensor:
        centres, sizes = centres_and_sizes(boxes, pair(self.width, self.height, boxes.device))
        misfit = (sizes[:, :, None, None] / self.anchors).log().abs().amax(-1)
        is_chosen = (misfit.exp() < _FITS) | (misfit == misfit.amin((2, 3), keepdim=True))
        is_chosen &= boxes[..., ROLE, None, None] == OBJECT
        # Every object counts the same, however many anchors it has.
        weights = is_chosen / is_chosen.sum((2, 3), keepdim=True).clamp(min=1)
        total = sum(
            self._level_loss(at, boxes, centres, sizes, weights[:, :, at])
            for at in range(len(self.levels))
        )
        return total / (boxes[..., ROLE] == OBJECT).sum().clamp(min=len(boxes))

    def _level_loss(
        self, at: int, boxes: Tensor, centres: Tensor, sizes: Tensor, weights: Tensor
    ) -> Tensor:
        """Each is learnt in its cell and the two nearest. Shapes: [batch, box, anchor, 3]."""
        level = self.levels[at].float()
        batch, count, rows, columns, depth = level.shape
        stride, device = self.width // columns, level.device
        own = (centres / stride).floor()
        towards = torch.where(centres / stride - own < 0.5, -1.0, 1.0)
        steps = torch.eye(3, device=device)[:, 1:]
        cells = (own[:, :, None] + towards[:, :, None] * steps)[:, :, None]
        inside = torch.minimum(cells.clamp(min=0), pair(columns - 1, rows - 1, device))
        weights = weights[..., None] * (cells == inside).all(-1) / 3
        places = (
            torch.arange(count, device=device)[:, None] * rows + inside[..., 1]
        ) * columns + inside[..., 0]
        places = places.long().flatten(1)

        flat = level.reshape(batch, -1, depth)
        chosen = flat.gather(1, places[..., None].expand(-1, -1, depth)).view(*weights.shape, depth)
        found = _boxes(chosen, inside, self.anchors[at, :, None], stride)
        ciou, iou = complete_iou(found, corners(centres, sizes)[:, :, None, None])
        is_class = boxes[..., CLASS, None] == torch.arange(depth - OBJECTNESS - 1, device=device)
        class_logits = chosen[..., OBJECTNESS + 1 :]
        class_loss = binary_cross_entropy_with_logits(
            class_logits,
            is_class[:, :, None, None].expand_as(class_logits).float(),
            reduction="none",
        ).sum(-1)

        quality = ((0.5 + 0.5 * iou) * (weights > 0)).flatten(1)
        wanted = torch.zeros_like(flat[..., 0]).scatter_reduce(1, places, quality, "amax")
        is_heeded = (wanted > 0) | ~ignored_cells(boxes, rows, columns).flatten(1).repeat(1, count)
        objectness_loss = (quality_focal_loss(flat[..., OBJECTNESS], wanted) * is_heeded).sum()
        return objectness_loss / 3 + (weights * (_BOX_WEIGHT * (1 - ciou) + class_loss)).sum()


def _boxes(raw: Tensor, cells: Tensor, anchors: Tensor, stride: int) -> Tensor:
    """A centre can reach half a cell into its neighbours."""
    shares = raw[..., :OBJECTNESS].sigmoid()
    centres = (cells + 2 * shares[..., :2] - 0.5) * stride
    return corners(centres, _REACH * shares[..., 2:].square() * anchors)
