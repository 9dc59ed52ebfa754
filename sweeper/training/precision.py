"""What `amp` means on each device."""

import torch

from sweeper.monitor.cores import cpu_has_bf16


def autocast_dtype(device: torch.device, amp: bool) -> torch.dtype:
    if not amp:
        return torch.float32
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if is_native else torch.float16
    return torch.bfloat16 if cpu_has_bf16() else torch.float32
