"""What `amp` means on each device."""

import re
from pathlib import Path

import torch


def cpu_has_bf16() -> bool:
    """Emulated bf16 is many times slower than fp32, so only native support counts."""
    flags = Path("/proc/cpuinfo").read_text()
    return re.search(r"\b(avx512_bf16|amx_bf16|bf16)\b", flags) is not None


def autocast_dtype(device: torch.device, amp: bool) -> torch.dtype:
    if not amp:
        return torch.float32
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if is_native else torch.float16
    return torch.bfloat16 if cpu_has_bf16() else torch.float32
