"""Mean intersection over union, at each mask's own size."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate

_SCORES_AT_ONCE = 2**26  # a large mask with many classes would otherwise take gigabytes


class MeanIoU:
    """Gathers mIoU over all pixels that are not void, and the classes that some mask has."""

    def __init__(self, classes: int) -> None:
        self._classes = classes
        # For each image, its right, true and predicted pixels of each class. They stay on the
        # device until the end.
        self._pixels: list[Tensor] = []

    def update(self, outputs: Tensor, targets: list[Any]) -> None:
        """`targets` are the padded masks, and their sizes in an array on the host."""
        masks, sizes, classes = *targets, self._classes
        for scores, mask, (height, width) in zip(outputs, masks, sizes.tolist(), strict=True):
            # Void gets a row of its own, which is then dropped.
            wanted = mask[:height, :width].long().clamp(max=classes)
            pairs = (wanted * classes + predicted(scores, height, width)).flatten()
            counts = pairs.new_zeros((classes + 1) * classes)  # `bincount` would wait for a GPU
            counts.scatter_add_(0, pairs, pairs.new_ones(1).expand_as(pairs))
            confusion = counts.view(-1, classes)[:-1]
            self._pixels.append(torch.stack([confusion.diag(), confusion.sum(1), confusion.sum(0)]))

    def merge(self, other: Self) -> None:
        self._pixels += other._pixels

    def compute(self) -> dict[str, float]:
        pixels = torch.stack(self._pixels).sum(0).cpu().double()
        right, true, _ = pixels
        return {
            "miou": float(_mean_iou(pixels)),
            "pixel_accuracy": float(right.sum() / true.sum().clamp(min=1)),
        }

    def leave_out_scores(self, most_groups: int) -> list[float]:
        by_image = torch.stack(self._pixels).cpu()
        groups = min(len(by_image), most_groups)
        by_group = torch.stack([by_image[start::groups].sum(0) for start in range(groups)])
        return _mean_iou((by_group.sum(0) - by_group).double()).tolist()


def _mean_iou(pixels: Tensor) -> Tensor:
    """mIoU from counts whose last two dimensions are (right, true, predicted) and the classes."""
    right, true, found = pixels.unbind(-2)
    ious = right / (true + found - right).clamp(min=1)
    return ious.sum(-1) / (true > 0).sum(-1).clamp(min=1)


def predicted(scores: Tensor, height: int, width: int) -> Tensor:
    """Each pixel's class, from one image's scores stretched to this size."""
    step, best = max(1, _SCORES_AT_ONCE // (height * width)), None
    for start in range(0, len(scores), step):
        part = scores[None, start : start + step].float()
        part = part.contiguous(memory_format=torch.channels_last)
        stretched = interpolate(part, (height, width), mode="bilinear")[0]
        top, classes = stretched.permute(1, 2, 0).max(2)
        del stretched  # before the next part is made
        if best is not None:
            classes = torch.where(top > best[0], classes + start, best[1])
            top = torch.maximum(top, best[0])
        best = top, classes
    assert best is not None
    return best[1]
