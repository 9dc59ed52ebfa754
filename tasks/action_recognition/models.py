"""Networks that classify a clip: 2D with frames as channels, or 3D."""

import math
from pathlib import Path

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torchvision.models import get_model
from torchvision.models.video import resnet as video

from sweeper.config.knobs import KnobValues
from sweeper.training.vision.backbones import create_timm_model, load_backbone, read_weights

from .backbones import INFLATABLE, VIDEO_RESNETS

_KINETICS_MEAN, _KINETICS_STD = (0.43216, 0.394666, 0.37645), (0.22803, 0.22145, 0.216989)
_MOTION_FREQUENCIES = 4


class ClipClassifier(nn.Module):
    """Scores each class, from [B, T, H, W, 3]: uint8, so that batches reach the device small."""

    mean: Tensor
    std: Tensor

    def __init__(self, knobs: KnobValues, classes: int, weights: Path | None) -> None:
        super().__init__()
        self._stacks_frames = knobs["input_type"] == "2d"
        self._subtracts_mean_frame = bool(knobs["subtract_mean_frame"])
        backbone = str(knobs["backbone"])
        mean, std = IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
        if self._stacks_frames:
            self.network, mean, std = _stacked_network(knobs, classes, weights)
        elif backbone in VIDEO_RESNETS:
            self.network = get_model(backbone, num_classes=classes)
            mean, std = _KINETICS_MEAN, _KINETICS_STD
            if weights:
                load_backbone(self.network, read_weights(weights), weights, heads=["fc"])
        else:
            self.network = _inflated_resnet(backbone, classes, weights, self._subtracts_mean_frame)
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1, 1))

    def forward(self, clips: Tensor) -> Tensor:
        pixels = clips.permute(0, 4, 1, 2, 3).contiguous().float()
        pixels -= pixels.mean(dim=2, keepdim=True) if self._subtracts_mean_frame else self.mean
        pixels /= self.std
        # Colour-major, as in TAO: all red frames, then green, then blue.
        scores: Tensor = self.network(pixels.flatten(1, 2) if self._stacks_frames else pixels)
        return scores


def _stacked_network(
    knobs: KnobValues, classes: int, weights: Path | None
) -> tuple[nn.Module, tuple[float, float, float], tuple[float, float, float]]:
    """A timm model that takes the frames as channels, with its mean and deviation of pixels."""
    frames = int(knobs["rgb_seq_length"])

    def over_frames(kernel: Tensor) -> Tensor:
        return _spread_over_time(kernel, frames, bool(knobs["subtract_mean_frame"])).flatten(1, 2)

    network, settings = create_timm_model(
        str(knobs["backbone"]), classes, 3 * frames, int(knobs["input_size"]), weights, over_frames
    )
    return network, settings["mean"], settings["std"]


def _spread_over_time(kernel: Tensor, frames: int, sees_only_motion: bool) -> Tensor:
    """A picture kernel [O, I, H, W] as a video kernel [O, I, T, H, W].

    Equal shares answer a still clip as the picture kernel answered the picture. But they answer
    a clip without its mean frame with zero, so there each filter gets a slow cosine instead.
    """
    shares = torch.full((len(kernel), frames), 1 / frames)
    if sees_only_motion and frames > 1:
        cycles = 1 + torch.arange(len(kernel)) % min(frames - 1, _MOTION_FREQUENCIES)
        phases = math.pi * (torch.arange(frames) + 0.5) / frames
        shares = torch.cos(cycles[:, None] * phases) * 2 / frames
    return kernel.unsqueeze(2) * shares[:, None, :, None, None]


def _inflated_resnet(backbone: str, classes: int, weights: Path | None, motion: bool) -> nn.Module:
    """torchvision's video ResNet, starting as TAO's does from picture kernels repeated in time."""
    layers, has_bottlenecks = INFLATABLE[backbone.partition(".")[0]]
    network: nn.Module = video.VideoResNet(
        video.Bottleneck if has_bottlenecks else video.BasicBlock,
        [video.Conv3DSimple] * 4,
        list(layers),
        video.BasicStem,
        num_classes=classes,
    )
    if weights is None:
        return network
    given, wanted = read_weights(weights), network.state_dict()
    for name, tensor in wanted.items():
        picture = given.get(_picture_name(name))
        if name in given and given[name].shape == tensor.shape:
            continue  # the file is already a video network's
        if picture is not None and picture.ndim == 4:
            is_stem = name.startswith("stem")
            given[name] = _spread_over_time(picture, tensor.shape[2], motion and is_stem)
        elif picture is not None:
            given[name] = picture
    load_backbone(network, given, weights, heads=["fc"])
    return network


def _picture_name(name: str) -> str:
    """A video ResNet's `layer1.0.conv2.1.bias` is a picture ResNet's `layer1.0.bn2.bias`."""
    for number in "123":
        name = name.replace(f"conv{number}.0.", f"conv{number}.")
        name = name.replace(f"conv{number}.1.", f"bn{number}.")
    return name.replace("stem.0.", "conv1.").replace("stem.1.", "bn1.")
