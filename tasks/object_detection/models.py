"""Two detectors on one backbone and feature pyramid."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import interpolate

from sweeper.config.knobs import KnobValues
from sweeper.training.vision.encoder import STRIDES, BackboneModel, convolution

from .anchor_head import ANCHORS_A_CELL, OBJECTNESS, AnchorOutputs
from .grid_head import BOX_DEPTH, GridOutputs

ANCHOR_COUNT = ANCHORS_A_CELL * len(STRIDES)
Outputs = AnchorOutputs | GridOutputs

_NARROWEST, _WIDEST = 48, 128
_PRIOR_LOGIT = -4.0  # of there being an object, before training


class Detector(BackboneModel):
    """Finds boxes in RGB of 0 to 255, [batch, height, width, 3]. Saved weights hold the anchors."""

    anchors: Tensor

    def __init__(
        self,
        knobs: KnobValues,
        classes: int,
        weights: Path | None,
        anchors: NDArray[np.float32] | None = None,
    ) -> None:
        super().__init__(str(knobs["backbone"]), weights, float(knobs["frozen_fraction"]))
        self._has_anchors = knobs["model"] == "anchor"
        width = min(max(self.channels[STRIDES[-1]] // 8, _NARROWEST), _WIDEST)
        self.entries = nn.ModuleList(convolution(self.channels[it], width, 1) for it in STRIDES)
        self.mixers = nn.ModuleList(convolution(width, width) for _ in STRIDES)
        if self._has_anchors:
            class_logit = -float(np.log(max(classes - 1, 0.1)))
            first = [0.0] * OBJECTNESS + [_PRIOR_LOGIT] + [class_logit] * classes
            self.heads = nn.ModuleList(_head(width, first * ANCHORS_A_CELL) for _ in STRIDES)
        else:
            self.heads = nn.ModuleList([_head(width, [0.0] * BOX_DEPTH + [_PRIOR_LOGIT] * classes)])
        shapes = torch.ones(ANCHOR_COUNT, 2) if anchors is None else torch.from_numpy(anchors)
        self.register_buffer("anchors", shapes.view(len(STRIDES), ANCHORS_A_CELL, 2))

    def forward(self, pixels: Tensor) -> Outputs:
        maps = self.encode(pixels)
        levels: list[Tensor] = []
        stages = list(zip(STRIDES, self.entries, self.mixers, strict=True))
        for stride, lateral, mixer in reversed(stages):
            merged = lateral(maps[stride])
            if levels:
                merged = merged + interpolate(levels[0], merged.shape[2:])
            levels.insert(0, mixer(merged))
        found = [head(level) for head, level in zip(self.heads, levels, strict=False)]
        height, width = pixels.shape[1:3]
        if self._has_anchors:
            found = [it.unflatten(1, (ANCHORS_A_CELL, -1)).permute(0, 1, 3, 4, 2) for it in found]
            return AnchorOutputs(found, self.anchors, width, height)
        return GridOutputs(found[0].permute(0, 2, 3, 1), self.anchors[1, 1], width, height)


def _head(width: int, first_outputs: list[float]) -> nn.Module:
    last = nn.Conv2d(width, len(first_outputs), 1)
    nn.init.normal_(last.weight, std=0.01)
    last.bias = nn.Parameter(torch.tensor(first_outputs))
    return nn.Sequential(convolution(width, width), last)
