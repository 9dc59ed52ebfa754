"""Mean intersection over union, at each mask's own size."""

from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate

_SCORES_AT_ONCE = 2**26  # a large mask with many classes would otherwise take gigabytes


class MeanIoU:
    """Over all pixels that are not void, and the classes that some mask has."""

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._confusion: Tensor | int = 0  # stays on the device until the end

    def update(self, outputs: Tensor, targets: list[Tensor]) -> None:
        masks, sizes, classes = *targets, self._classes
        for scores, mask, (height, width) in zip(outputs, masks, sizes.tolist(), strict=True):
            # Void gets a row of its own, which is then dropped.
            wanted = mask[:height, :width].long().clamp(max=classes)
            pairs = (wanted * classes + predicted(scores, height, width)).flatten()
            counts = pairs.bincount(minlength=(classes + 1) * classes)
            self._confusion += counts.view(-1, classes)[:-1]

    def merge(self, other: Self) -> None:
        self._confusion += other._confusion

    def compute(self) -> dict[str, float]:
        confusion = torch.as_tensor(self._confusion).double()
        right, true, found = confusion.diag(), confusion.sum(1), confusion.sum(0)
        ious = (right / (true + found - right))[true > 0]
        return {
            "miou": float(ious.mean()) if len(ious) else 0.0,
            "pixel_accuracy": float(right.sum() / true.sum().clamp(min=1)),
        }


def predicted(scores: Tensor, height: int, width: int) -> Tensor:
    """Each pixel's class, from one image's scores stretched to this size."""
    step, best = max(1, _SCORES_AT_ONCE // (height * width)), None
    for start in range(0, len(scores), step):
        part = (
            scores[None, start : start + step].float().contiguous(memory_format=torch.channels_last)
        )
        top, classes = (
            interpolate(part, (height, width), mode="bilinear")[0].permute(1, 2, 0).max(2)
        )
        if best is not None:
            top, classes = (
                torch.maximum(top, best[0]),
                torch.where(top > best[0], classes + start, best[1]),
            )
        best = top, classes
    assert best is not None
    return best[1]
