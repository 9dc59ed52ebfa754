"""Box geometry and loss terms for both detectors. None makes the host wait for the device."""

import math

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from .items import IGNORED, ROLE

_TINY = 1e-7


def corners(centres: Tensor, sizes: Tensor) -> Tensor:
    """Boxes as left, top, right and bottom."""
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def centres_and_sizes(boxes: Tensor, width: int, height: int) -> tuple[Tensor, Tensor]:
    """Target boxes in input pixels. Padding gets a size too, so that its logarithm is finite."""
    input_size = pair(width, height, boxes.device)
    start, end = boxes[..., :2] * input_size, boxes[..., 2:4] * input_size
    return (start + end) / 2, (end - start).clamp(min=1)


def complete_iou(one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """CIoU (Zheng et al., 2020), and the plain IoU. torchvision's indexes by mask, which waits."""
    sizes = [it[..., 2:] - it[..., :2] for it in (one, other)]
    start = torch.maximum(one[..., :2], other[..., :2])
    overlap = _area((torch.minimum(one[..., 2:], other[..., 2:]) - start).clamp(min=0))
    iou = overlap / (_area(sizes[0]) + _area(sizes[1]) - overlap + _TINY)
    hull = torch.maximum(one[..., 2:], other[..., 2:]) - torch.minimum(one[..., :2], other[..., :2])
    offset = (one[..., :2] + one[..., 2:] - other[..., :2] - other[..., 2:]) / 2
    distance = offset.square().sum(-1) / (hull.square().sum(-1) + _TINY)
    angles = [torch.atan(it[..., 0] / (it[..., 1] + _TINY)) for it in sizes]
    skew = (2 / math.pi * (angles[0] - angles[1])).square()
    weight = (skew / (1 - iou + skew + _TINY)).detach()
    return iou - distance - weight * skew, iou.detach()


def quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Focal loss for targets between 0 and 1, nearly all of them 0 (Li et al., 2020)."""
    loss = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return loss * (logits.sigmoid() - targets).square()


def ignored_cells(boxes: Tensor, rows: int, columns: int) -> Tensor:
    """Whether a cell's centre is in, or nearest to, a region to ignore: [batch, rows, columns]."""

    def covered(axis: int, count: int) -> Tensor:
        cells = torch.arange(count, device=boxes.device) + 0.5
        start, end = (boxes[..., at, None] * count for at in (axis, axis + 2))
        return ((cells - (start + end) / 2).abs() <= ((end - start) / 2).clamp(min=0.5)).float()

    is_ignored = boxes[..., ROLE, None] == IGNORED
    return (covered(1, rows) * is_ignored).mT @ covered(0, columns) > 0


def cell_grid(rows: int, columns: int, device: torch.device) -> Tensor:
    """[rows, columns, 2]: each cell's x and y."""
    ranges = (torch.arange(it, device=device) for it in (columns, rows))
    return torch.stack(torch.meshgrid(*ranges, indexing="xy"), dim=-1)


def pair(x: int, y: int, device: torch.device) -> Tensor:
    """The tensor [x, y], filled on the device, since a copy from the host would wait for it."""
    return torch.stack([torch.full((), float(it), device=device) for it in (x, y)])


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]
