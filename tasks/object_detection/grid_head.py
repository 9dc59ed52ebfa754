"""Decoding and loss in the manner of DetectNet_v2: one grid, with class coverage and a box."""

from typing import NamedTuple

import torch
from torch import Tensor

from . import overlap
from .items import CLASS, OBJECT, ROLE

BOX_DEPTH = 4  # numbers, before the classes
_SPREAD = 1 / 6  # of an object's width and height: the deviation of its coverage
_LEAST_SPREAD = 0.3  # cells
_LEARNS_BOX = 0.2  # coverage from which a cell learns its object's box
_BOX_WEIGHT = 2.0
_BOXES_AT_ONCE = 32  # bounds the memory for a crowded image


class GridOutputs(NamedTuple):
    """What the `grid` detector predicts for a batch."""

    grid: Tensor  # [batch, rows, columns, 4 + classes]
    usual_size: Tensor  # of an object, in input pixels
    width: int
    height: int

    def candidates(self) -> tuple[Tensor, Tensor]:
        """Corners as shares of the image, [batch, n, 4], and scores, [batch, n, classes]."""
        size = overlap.pair(self.width, self.height, self.grid.device)
        scores = self.grid[..., BOX_DEPTH:].float().sigmoid().flatten(1, 2)
        return self._boxes() / size.repeat(2), scores

    def loss(self, boxes: Tensor) -> Tensor:
        rows, columns, depth = self.grid.shape[1:]
        centres, sizes = overlap.centres_and_sizes(boxes, self.width, self.height)
        is_object, stride = boxes[..., ROLE] == OBJECT, self.width // columns
        across = _bell(centres[..., 0] / stride, sizes[..., 0] / stride, columns)
        down = _bell(centres[..., 1] / stride, sizes[..., 1] / stride, rows) * is_object[..., None]
        coverage, owners = _strongest(across, down)

        classes = torch.arange(depth - BOX_DEPTH, device=boxes.device)
        is_class = boxes[..., CLASS].gather(1, owners)[..., None] == classes
        logits = self.grid[..., BOX_DEPTH:].float().flatten(1, 2)
        is_learning = coverage >= _LEARNS_BOX
        is_counted = is_learning | ~overlap.ignored_cells(boxes, rows, columns).flatten(1)
        # Every object counts the same, however many cells it covers.
        masses = (across.sum(-1) * down.sum(-1)).clamp(min=1).gather(1, owners)
        cell_weights = torch.where(is_learning, masses.rsqrt(), 1.0) * is_counted
        focal_loss = overlap.quality_focal_loss(logits, coverage[..., None] * is_class)
        coverage_loss = focal_loss.sum(-1) * cell_weights

        wanted = overlap.corners(centres, sizes).gather(1, owners[..., None].expand(-1, -1, 4))
        ciou, _ = overlap.complete_iou(self._boxes(), wanted)
        box_loss = (1 - ciou) * coverage * is_learning / masses
        total = (coverage_loss + _BOX_WEIGHT * box_loss).sum()
        return total / is_object.sum().clamp(min=len(boxes))

    def _boxes(self) -> Tensor:
        raw = self.grid[..., :BOX_DEPTH].float()
        rows, columns = raw.shape[1:3]
        sizes = raw[..., 2:].clamp(-6, 6).exp() * self.usual_size
        cells = (overlap.cell_grid(rows, columns, raw.device) + 0.5) * (self.width // columns)
        return overlap.corners(cells + raw[..., :2] * sizes.detach() / 2, sizes).flatten(1, 2)


def _bell(centres: Tensor, sizes: Tensor, count: int) -> Tensor:
    """Gaussian coverage along one axis, [batch, box, cells]. Even a tiny box reaches 1."""
    gaps = (torch.arange(count, device=centres.device) + 0.5 - centres[..., None]).square()
    spreads = (_SPREAD * sizes).clamp(min=_LEAST_SPREAD)[..., None]
    # Bounded, as a CPU is very slow on numbers that are almost zero.
    return ((gaps.amin(-1, keepdim=True) - gaps) / (2 * spreads.square())).clamp(min=-12).exp()


def _strongest(across: Tensor, down: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell, [batch, cells], the highest coverage and whose it is."""
    best = []
    for start in range(0, across.shape[1], _BOXES_AT_ONCE):
        part = slice(start, start + _BOXES_AT_ONCE)
        coverage, owners = (down[:, part, :, None] * across[:, part, None]).flatten(2).max(1)
        best.append((coverage, owners + start))
    coverage, parts = torch.stack([it for it, _ in best]).max(0)
    return coverage, torch.stack([it for _, it in best]).gather(0, parts[None])[0]
