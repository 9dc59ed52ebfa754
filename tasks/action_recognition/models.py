"""Networks that classify a clip: with frames as channels, frame by frame, or in 3D."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torchvision.models import get_model, get_model_weights
from torchvision.models.video import resnet as video

from sweeper.config.knobs import KnobValues
from sweeper.training.vision.backbones import create_timm_model, load_backbone, read_weights

from .backbones import INFLATABLE, KINETICS_MODELS, PER_FRAME_TYPES, VOLUME_TYPES
from .temporal_shift import add_temporal_shift

_MOTION_FREQUENCIES = 4

# A network, with the mean and the deviation of the pixels that it was pretrained on.
_Built = tuple[nn.Module, Sequence[float], Sequence[float]]


class ClipClassifier(nn.Module):
    """Scores each class, from [B, T, H, W, 3]: uint8, so that batches reach the device small."""

    mean: Tensor
    std: Tensor

    def __init__(self, knobs: KnobValues, classes: int, weights: Path | None) -> None:
        super().__init__()
        self._input_type = knobs["input_type"]
        self._subtracts_mean_frame = bool(knobs["subtract_mean_frame"])
        build = _inflated_resnet if self._input_type in VOLUME_TYPES else _picture_network
        if knobs["backbone"] in KINETICS_MODELS:
            build = _kinetics_network
        self._makes_indices = knobs["backbone"] == "mvit_v2_s"
        self.network, mean, std = build(knobs, classes, weights)
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1, 1))

    def forward(self, clips: Tensor) -> Tensor:
        pixels = clips.permute(0, 4, 1, 2, 3).contiguous().float()
        pixels -= pixels.mean(dim=2, keepdim=True) if self._subtracts_mean_frame else self.mean
        pixels /= self.std
        if self._input_type in PER_FRAME_TYPES:
            by_frame: Tensor = self.network(pixels.transpose(1, 2).flatten(0, 1))
            return by_frame.view(*clips.shape[:2], -1).mean(dim=1)
        if self._makes_indices and pixels.is_cuda and not torch.compiler.is_compiling():
            # torchvision would make them on the CPU, and wait for the device in every block.
            with pixels.device:
                return cast(Tensor, self.network(pixels))
        # Colour-major, as in TAO: all red frames, then green, then blue.
        scores: Tensor = self.network(pixels.flatten(1, 2) if self._input_type == "2d" else pixels)
        return scores


def _picture_network(knobs: KnobValues, classes: int, weights: Path | None) -> _Built:
    """A timm model, which takes all frames as its channels or else one frame at a time."""
    frames = int(knobs["rgb_seq_length"])
    stacked = frames if knobs["input_type"] == "2d" else 1

    def over_frames(kernel: Tensor) -> Tensor:
        return _spread_over_time(kernel, stacked, bool(knobs["subtract_mean_frame"])).flatten(1, 2)

    network, settings = create_timm_model(
        str(knobs["backbone"]), classes, 3 * stacked, int(knobs["input_size"]), weights, over_frames
    )
    if knobs["input_type"] == "tsm":
        add_temporal_shift(network, frames)
    return network, settings["mean"], settings["std"]


def _kinetics_network(knobs: KnobValues, classes: int, weights: Path | None) -> _Built:
    """One of torchvision's video networks."""
    name = str(knobs["backbone"])
    if name == "s3d":
        # Its own batch norm has a momentum of 0.001, and would lag through a whole fine-tuning.
        norm = partial(nn.BatchNorm3d, eps=0.001)
        network = get_model(name, num_classes=classes, norm_layer=norm)
        network.avgpool = nn.AdaptiveAvgPool3d(1)  # its own needs a clip of 224²
    else:
        network = get_model(name, num_classes=classes)
    if weights:
        load_backbone(network, read_weights(weights), weights, heads=[KINETICS_MODELS[name].head])
    preset = get_model_weights(name).DEFAULT.transforms()
    return network, preset.mean, preset.std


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


class _TaoStem(nn.Sequential):
    """Leaves a quarter of the frames, of the height and of the width."""

    def __init__(self) -> None:
        super().__init__(
            nn.Conv3d(3, 64, (5, 7, 7), stride=2, padding=(2, 3, 3), bias=False),
            nn.BatchNorm3d(64),
            nn.ReLU(inplace=True),
            nn.MaxPool3d((1, 3, 3), stride=2, padding=(0, 1, 1)),
        )


class _TaoConv(nn.Conv3d):
    """A 3×3×3 convolution for torchvision's blocks that never strides in time."""

    def __init__(self, inputs: int, outputs: int, _middle: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, 3, (1, stride, stride), padding=1, bias=False)

    @staticmethod
    def get_downsample_stride(stride: int) -> tuple[int, int, int]:
        return 1, stride, stride


def _inflated_resnet(knobs: KnobValues, classes: int, weights: Path | None) -> _Built:
    """A 3D ResNet of TAO's or torchvision's shape, from picture kernels repeated in time."""
    layers, has_bottlenecks = INFLATABLE[str(knobs["backbone"]).partition(".")[0]]
    is_taos = knobs["input_type"] == "3d_tao"
    network = video.VideoResNet(
        video.Bottleneck if has_bottlenecks else video.BasicBlock,
        [_TaoConv if is_taos else video.Conv3DSimple] * 4,
        list(layers),
        _TaoStem if is_taos else video.BasicStem,
        num_classes=classes,
    )
    if weights:
        _load_inflated(network, weights, bool(knobs["subtract_mean_frame"]))
    return network, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD


def _load_inflated(network: nn.Module, weights: Path, motion: bool) -> None:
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


def _picture_name(name: str) -> str:
    """A video ResNet's `layer1.0.conv2.1.bias` is a picture ResNet's `layer1.0.bn2.bias`."""
    for number in "123":
        name = name.replace(f"conv{number}.0.", f"conv{number}.")
        name = name.replace(f"conv{number}.1.", f"bn{number}.")
    return name.replace("stem.0.", "conv1.").replace("stem.1.", "bn1.")
