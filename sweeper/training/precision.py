"""What `amp` and `cudnn_benchmark` mean on each device."""

import torch
from torch import Tensor, nn
from torch.nn.utils import convert_conv2d_weight_memory_format, convert_conv3d_weight_memory_format

from sweeper.config.knobs import KnobValues
from sweeper.system.cores import cpu_has_bf16


def autocast_dtype(device: torch.device, amp: bool) -> torch.dtype:
    """The dtype to compute in: bf16 where it is native, else fp16 on a GPU and fp32 on a CPU."""
    if not amp:
        return torch.float32
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if is_native else torch.float16
    return torch.bfloat16 if cpu_has_bf16() else torch.float32


def autocast_to(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """The context in which a model computes in `dtype`."""
    is_on = dtype != torch.float32
    return torch.autocast(device.type, dtype if is_on else None, enabled=is_on)


def set_up_layers(
    model: nn.Module, knobs: KnobValues, device: torch.device, dtype: torch.dtype
) -> None:
    """Give a model's convolutions their memory layout and their precision."""
    if knobs["channels_last"]:  # a convolution's output follows the layout of its weights
        convert_conv2d_weight_memory_format(model, torch.channels_last)
        convert_conv3d_weight_memory_format(model, torch.channels_last_3d)
    if device.type == "cpu" and dtype == torch.bfloat16:
        keep_tiny_convolutions_in_fp32(model)


def set_up_cudnn(knobs: KnobValues) -> None:
    """Let cuDNN time its kernels, if asked. A task's own settings stand, as do torch's for TF32:
    on for convolutions, and off for matrix products, which `amp` makes fast.
    """
    if knobs.get("cudnn_benchmark"):
        torch.backends.cudnn.benchmark = True


def keep_tiny_convolutions_in_fp32(model: nn.Module) -> None:
    """Work around torch 2.14's wrong bf16 weight gradients on a CPU for some inputs smaller than
    the kernel, such as a clip that is down to two frames. Training would diverge or learn less.
    """
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            _guard(layer)


def _guard(layer: nn.Conv2d | nn.Conv3d) -> None:
    forward = layer.forward
    is_3d = isinstance(layer, nn.Conv3d)
    smallest_safe = [size if is_3d else size // 2 + 1 for size in layer.kernel_size]

    def guarded(input: Tensor) -> Tensor:
        if all(size >= safe for size, safe in zip(input.shape[2:], smallest_safe, strict=False)):
            return forward(input)
        with torch.autocast("cpu", enabled=False):
            return forward(input.float())

    layer.forward = guarded  # type: ignore[method-assign]
