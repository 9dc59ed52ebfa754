"""Decoding and loss in the manner of YOLOv4-tiny: three anchors a cell, at three strides."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from . import overlap
from .items import CLASS, OBJECT, ROLE

ANCHORS_A_CELL = 3
OBJECTNESS = 4  # after a box's four numbers, and before the classes
_REACH = 4.0  # how many times larger than its anchor a box can be predicted
_FITS = 2.0  # an anchor within this factor of an object learns it, and so does the nearest
_BOX_WEIGHT = 2.0


class AnchorOutputs(NamedTuple):
    """What the `anchor` detector predicts for a batch."""

    levels: list[Tensor]  # each [batch, anchors, rows, columns, 5 + classes]
    anchors: Tensor  # [levels, anchors, 2], in input pixels
    width: int
    height: int

    def candidates(self) -> tuple[Tensor, Tensor]:
        """Corners as shares of the image, [batch, n, 4], and scores, [batch, n, classes]."""
        size = overlap.pair(self.width, self.height, self.anchors.device)
        boxes, scores = [], []
        for level, anchors in zip(self.levels, self.anchors, strict=True):
            rows, columns = level.shape[2:4]
            cells = overlap.cell_grid(rows, columns, level.device)
            found = _boxes(level.float(), cells, anchors[:, None, None], self.width // columns)
            probs = level[..., OBJECTNESS:].float().sigmoid()
            boxes.append(found.flatten(1, 3) / size.repeat(2))
            scores.append((probs[..., :1] * probs[..., 1:]).flatten(1, 3))
        return torch.cat(boxes, 1), torch.cat(scores, 1)

    def loss(self, boxes: Tensor) -> Tensor:
        centres, sizes = overlap.centres_and_sizes(boxes, self.width, self.height)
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
        """The loss at one stride, where a box is learnt in its own cell and the two nearest."""
        level = self.levels[at].float()  # what is chosen from it is [batch, box, anchor, 3 cells]
        batch, count, rows, columns, depth = level.shape
        stride, device = self.width // columns, level.device
        own = (centres / stride).floor()
        towards = torch.where(centres / stride - own < 0.5, -1.0, 1.0)
        steps = torch.eye(3, device=device)[:, 1:]
        cells = (own[:, :, None] + towards[:, :, None] * steps)[:, :, None]
        inside = torch.minimum(cells.clamp(min=0), overlap.pair(columns - 1, rows - 1, device))
        weights = weights[..., None] * (cells == inside).all(-1) / 3
        anchor_rows = torch.arange(count, device=device)[:, None] * rows + inside[..., 1]
        places = (anchor_rows * columns + inside[..., 0]).long().flatten(1)

        flat = level.reshape(batch, -1, depth)
        chosen = flat.gather(1, places[..., None].expand(-1, -1, depth)).view(*weights.shape, depth)
        found = _boxes(chosen, inside, self.anchors[at, :, None], stride)
        ciou, iou = overlap.complete_iou(found, overlap.corners(centres, sizes)[:, :, None, None])
        is_class = boxes[..., CLASS, None] == torch.arange(depth - OBJECTNESS - 1, device=device)
        class_logits = chosen[..., OBJECTNESS + 1 :]
        is_class = is_class[:, :, None, None].expand_as(class_logits).float()
        class_loss = binary_cross_entropy_with_logits(class_logits, is_class, reduction="none")

        quality = ((0.5 + 0.5 * iou) * (weights > 0)).flatten(1)
        wanted = torch.zeros_like(flat[..., 0]).scatter_reduce(1, places, quality, "amax")
        is_ignored = overlap.ignored_cells(boxes, rows, columns).flatten(1).repeat(1, count)
        focal_loss = overlap.quality_focal_loss(flat[..., OBJECTNESS], wanted)
        objectness_loss = (focal_loss * ((wanted > 0) | ~is_ignored)).sum()
        box_loss = _BOX_WEIGHT * (1 - ciou) + class_loss.sum(-1)
        return objectness_loss / 3 + (weights * box_loss).sum()


def _boxes(raw: Tensor, cells: Tensor, anchors: Tensor, stride: int) -> Tensor:
    """Decodes raw outputs to corners. A centre can reach half a cell into its neighbours."""
    shares = raw[..., :OBJECTNESS].sigmoid()
    centres = (cells + 2 * shares[..., :2] - 0.5) * stride
    return overlap.corners(centres, _REACH * shares[..., 2:].square() * anchors)
