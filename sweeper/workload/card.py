"""What the weakest of a sweep's GPUs can do."""

import re
from dataclasses import dataclass

from sweeper.state.hardware import Gpu, Hardware, name_of

_VOLTA, _AMPERE = (7, 0), (8, 0)
# Turing's smallest chips have the compute capability of the RTX 20 series, but no tensor cores.
_SMALL_TURING = re.compile(r"\b(GTX 16\d\d|MX\d{3}|T\d{3,4})\b")


@dataclass(frozen=True)
class Card:
    """The least memory and the fewest abilities among some GPUs, since a trial may get any."""

    name: str
    memory_bytes: int
    has_tensor_cores: bool  # without them, amp and channels_last gain little or lose
    has_bf16: bool  # and TF32, which came with it
    can_compile: bool  # torch refuses Triton below compute capability 7


def weakest_card(hardware: Hardware) -> Card | None:
    """Of all nodes' GPUs; None if there are none."""
    gpus = tuple(gpu for node in hardware.by_name.values() for gpu in node.gpus)
    if not gpus:
        return None
    return Card(
        name=name_of(gpus),
        memory_bytes=min(gpu.memory_bytes for gpu in gpus),
        has_tensor_cores=all(map(has_tensor_cores, gpus)),
        has_bf16=min(map(_capability, gpus)) >= _AMPERE,
        can_compile=min(map(_capability, gpus)) >= _VOLTA,
    )


def has_tensor_cores(gpu: Gpu) -> bool:
    return _capability(gpu) >= _VOLTA and not _SMALL_TURING.search(gpu.name)


def _capability(gpu: Gpu) -> tuple[int, int]:
    return gpu.compute_capability or _VOLTA
