"""The temporal shift module (TSM): Lin, Gan and Han, ICCV 2019.

A picture network sees each frame, and each residual branch gets some of its channels from the
frames before and after. That adds no parameters and no multiply-adds.
"""

from typing import Any

import torch
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn

_PARTS = 8  # one part of the channels moves forward in time, and one back


def add_temporal_shift(resnet: nn.Module, frames: int) -> None:
    """Makes a timm ResNet shift in every residual branch. It then takes [clips × frames, C, H, W].

    The shortcuts keep each frame's own features, and the tensors keep their names.
    """

    def shift_input(_: nn.Module, inputs: tuple[Tensor]) -> Any:
        return _Shift.apply(inputs[0], frames)

    for block in resnet.modules():
        if isinstance(block, BasicBlock | Bottleneck):
            block.conv1.register_forward_pre_hook(shift_input)


class _Shift(torch.autograd.Function):
    """The gradient is the opposite shift: one copy, where autograd would make one a slice."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, frames: int) -> Tensor:
        ctx.frames = frames
        return _shifted(features, frames, is_reversed=False)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _shifted(gradient, ctx.frames, is_reversed=True), None


def _shifted(features: Tensor, frames: int, is_reversed: bool) -> Tensor:
    width = features.shape[1] // _PARTS
    parts = slice(width), slice(width, 2 * width)
    from_next, from_previous = parts[::-1] if is_reversed else parts
    result = features.clone()  # which keeps the memory layout
    old, new = features.unflatten(0, (-1, frames)), result.unflatten(0, (-1, frames))
    new[:, :-1, from_next], new[:, -1, from_next] = old[:, 1:, from_next], 0
    new[:, 1:, from_previous], new[:, 0, from_previous] = old[:, :-1, from_previous], 0
    return result
