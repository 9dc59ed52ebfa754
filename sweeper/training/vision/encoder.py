"""A timm backbone as a pyramid of feature maps, for detectors and segmenters."""

import functools
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models import get_pretrained_cfg
from torch import Tensor, nn

from sweeper.base.errors import BadInputError
from sweeper.training.vision.backbones import freeze_start, load_backbone, read_weights

STRIDES = (8, 16, 32)

logging.getLogger("timm").setLevel(logging.ERROR)


class Normalise(nn.Module):
    """Normalises [batch, height, width, 3] bytes in the model, so batches stay small till then."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(settings["mean"]).view(-1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(settings["std"]).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).contiguous().float() - self.mean) / self.std


class BackboneModel(nn.Module):
    """The base of a model on a backbone. `encode` gives feature maps by stride, finest first."""

    def __init__(self, backbone: str, weights: Path | None, frozen_fraction: float = 0) -> None:
        super().__init__()
        self.network = timm.create_model(backbone, features_only=True)
        self.normalise = Normalise(vars(self.network)["pretrained_cfg"])
        info = vars(self.network)["feature_info"]
        self._strides: list[int] = info.reduction()
        self.channels: dict[int, int] = dict(zip(self._strides, info.channels(), strict=True))
        self.backbone_tensors = freeze_start(self, frozen_fraction)
        if weights is not None:
            # timm flattens `stages.0` to `stages_0` when it takes a model apart.
            given = {name.replace("_", "."): it for name, it in read_weights(weights).items()}
            own = {name: name.replace("_", ".") for name in self.network.state_dict()}
            matched = {name: given[key] for name, key in own.items() if key in given}
            load_backbone(self.network, matched, weights, heads=())

    def encode(self, pixels: Tensor) -> dict[int, Tensor]:
        return dict(zip(self._strides, self.network(self.normalise(pixels)), strict=True))


def convolution(inputs: int, outputs: int, size: int = 3) -> nn.Module:
    """A block of convolution, batch norm and ReLU that keeps the map's size."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


@functools.cache
def check_pyramid(backbone: str) -> None:
    """Refuse a backbone that has no feature maps at `STRIDES` for inputs of any size."""
    settings, is_fit = get_pretrained_cfg(backbone), False
    if not (settings and settings.fixed_input_size):
        with suppress(RuntimeError, AssertionError, AttributeError):  # how timm says it has none
            with torch.device("meta"):
                model = BackboneModel(backbone, None).eval()
                maps = model.encode(torch.zeros(1, 64, 96, 3))
            is_fit = {*STRIDES} <= {*maps} and all(
                features.shape[1:] == (model.channels[stride], 64 // stride, 96 // stride)
                for stride, features in maps.items()
            )
    if not is_fit:
        raise BadInputError(
            f"backbone {backbone} gives no feature maps at strides 8, 16 and 32 for inputs of any "
            "size. Use a convolutional one, such as resnet18, convnext_tiny or efficientnet_b0."
        )
