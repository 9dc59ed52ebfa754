"""A UNet on a timm encoder, and its loss."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, nll_loss

from sweeper.config.knobs import KnobValues
from sweeper.training.vision.encoder import BackboneModel, convolution

from .masks import VOID

_SMOOTHING = 1.0  # pixels


class UNet(BackboneModel):
    """Scores each pixel: from RGB of 0 to 255, [B, H, W, 3], to [B, classes, H, W]."""

    def __init__(self, knobs: KnobValues, classes: int, weights: Path | None) -> None:
        super().__init__(str(knobs["backbone"]), weights, float(knobs["frozen_fraction"]))
        *self._skipped, deepest = self.channels
        self.blocks, width = nn.ModuleList(), self.channels[deepest]
        for stride in reversed(self._skipped):
            before, width = width, int(knobs["decoder_width"]) * max(1, min(stride, 16) // 2)
            merge = convolution(before + self.channels[stride], width)
            self.blocks.append(nn.Sequential(merge, convolution(width, width)))
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        maps = self.encode(pixels)
        features = maps[max(maps)]
        for stride, block in zip(reversed(self._skipped), self.blocks, strict=True):
            skip = maps[stride]
            features = block(torch.cat([interpolate(features, skip.shape[2:]), skip], dim=1))
        scores: Tensor = interpolate(self.head(features), pixels.shape[1:3], mode="bilinear")
        return scores


def mask_loss(scores: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy, and Dice over the classes in the batch, which gives small ones their due."""
    log_probs, is_labelled = scores.float().log_softmax(dim=1), masks != VOID
    classes = torch.arange(scores.shape[1], device=masks.device)
    entropy = nll_loss(log_probs, masks.long(), ignore_index=VOID, reduction="sum")
    probs = log_probs.exp() * is_labelled[:, None]
    wanted = masks[:, None] == classes[:, None, None]
    shared, found, true = (it.sum((0, 2, 3)) for it in (probs * wanted, probs, wanted))
    dice = (2 * shared + _SMOOTHING) / (found + true + _SMOOTHING)
    dice_loss = ((1 - dice) * (true > 0)).sum() / (true > 0).sum().clamp(min=1)
    return entropy / is_labelled.sum().clamp(min=1) + dice_loss
