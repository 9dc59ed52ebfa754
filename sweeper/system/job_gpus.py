"""Which GPUs a program that we did not set up is using, and how busy they are."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.system.job_readings import GpuReading
from sweeper.system.nvml import GpuSampler, installed_cards

_IN_USE_BYTES = 2**30  # a desktop, and what the driver reserves, take less
_CUDA_DEVICES = ("/dev/nvidia-uvm", "/dev/dxg")  # the second is WSL's


class JobGpus:
    def __init__(self) -> None:
        self.problem: str | None = None
        try:
            self._cards = installed_cards()
        except BadInputError:
            self._cards, self.problem = [], "the NVIDIA driver does not answer; see `nvidia-smi`"

    def read(self, pids: Collection[int], is_hidden: bool) -> tuple[GpuReading, ...]:
        """`is_hidden` if the program's open files cannot tell whether it uses CUDA."""
        samplers = [GpuSampler(card.uuid) for card in self._cards]
        for sampler in samplers:
            sampler.sample()
        users = [set(sampler.other_use().pids) for sampler in samplers]
        is_matched = any(not it.isdisjoint(pids) for it in users)
        # In a container the driver gives the host's process numbers, or none.
        is_unsure = bool(users) and not is_matched and (is_hidden or any(map(_has_cuda, pids)))
        readings = []
        for card, sampler, using in zip(self._cards, samplers, users, strict=True):
            usage, is_ours = sampler.usage(), not using.isdisjoint(pids)
            is_in_use = (
                using or usage.gpu_utilization or (usage.peak_vram_bytes or 0) > _IN_USE_BYTES
            )
            readings.append(
                GpuReading(
                    card.uuid,
                    card.name,
                    usage.gpu_utilization,
                    usage.peak_vram_bytes,
                    is_ours=None if is_unsure and is_in_use else is_ours,
                    has_others=is_ours and not using.issubset(pids),
                )
            )
        return tuple(readings)


def _has_cuda(pid: int) -> bool:
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if str(descriptor.readlink()) in _CUDA_DEVICES:
                    return True
    return False
