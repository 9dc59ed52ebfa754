"""NVIDIA's management library: which GPUs exist, and what one is doing. Starts no CUDA."""

import os
import statistics
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pynvml

from sweeper.base.errors import BadInputError
from sweeper.state.events import Usage

T = TypeVar("T")


@dataclass(frozen=True)
class InstalledGpu:
    """A GPU as the driver lists it, whether or not torch can use it."""

    uuid: str
    name: str
    compute_capability: tuple[int, int] | None
    driver_cuda: tuple[int, int] | None  # the newest CUDA that the driver runs
    near_cores: tuple[int, ...] = ()


@dataclass(frozen=True)
class OtherUse:
    """What a GPU is doing before we start. In a container, others' processes cannot be seen."""

    pids: tuple[int, ...]
    used_bytes: int
    utilization: float


def installed_gpus() -> list[InstalledGpu]:
    """Every NVIDIA GPU on the machine; none if there is no driver."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        absent = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        if error.value in absent:
            return []
        raise BadInputError(
            f"the NVIDIA driver does not answer ({error}). Check `nvidia-smi`; after a driver "
            "update, reboot. To use the CPU instead, pass --gpus 0."
        ) from None
    version = _optional(pynvml.nvmlSystemGetCudaDriverVersion)
    handles = (
        _optional(pynvml.nvmlDeviceGetHandleByIndex, index)
        for index in range(pynvml.nvmlDeviceGetCount())
    )
    return [
        InstalledGpu(
            uuid=pynvml.nvmlDeviceGetUUID(handle),
            name=pynvml.nvmlDeviceGetName(handle),
            compute_capability=_optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle),
            driver_cuda=(version // 1000, version % 1000 // 10) if version else None,
            near_cores=_near_cores(handle),
        )
        for handle in handles
        if handle is not None
    ]


def _near_cores(handle: Any) -> tuple[int, ...]:
    """NVML gives them as a bit mask, in words of 64 cores."""
    highest = max(os.cpu_count() or 1, *os.sched_getaffinity(0))
    words = _optional(pynvml.nvmlDeviceGetCpuAffinity, handle, highest // 64 + 1) or ()
    return tuple(
        64 * index + bit for index, word in enumerate(words) for bit in range(64) if word >> bit & 1
    )


class GpuSampler:
    """Samples one GPU, found by UUID because NVML and CUDA number devices differently."""

    def __init__(self, uuid: str) -> None:
        _optional(pynvml.nvmlInit)
        self._handle = _optional(pynvml.nvmlDeviceGetHandleByUUID, uuid)
        self.utilization: list[float] = []
        self._power_w: list[float] = []
        self._peak_bytes: int | None = None

    def sample(self) -> None:
        if (rates := self._query(pynvml.nvmlDeviceGetUtilizationRates)) is not None:
            self.utilization.append(rates.gpu / 100)
        if (milliwatts := self._query(pynvml.nvmlDeviceGetPowerUsage)) is not None:
            self._power_w.append(milliwatts / 1000)
        if (used := self._used_bytes()) is not None:
            self._peak_bytes = max(used, self._peak_bytes or 0)

    def other_use(self) -> OtherUse:
        """Other programs' use, from the samples so far, if none of them was of our own work."""
        running, usage = self._query(pynvml.nvmlDeviceGetComputeRunningProcesses), self.usage()
        pids = tuple(process.pid for process in running or ())
        return OtherUse(pids, usage.peak_vram_bytes or 0, usage.gpu_utilization or 0.0)

    def usage(self) -> Usage:
        return Usage(
            peak_vram_bytes=self._peak_bytes,
            gpu_utilization=statistics.fmean(self.utilization) if self.utilization else None,
            gpu_power_w=statistics.fmean(self._power_w) if self._power_w else None,
        )

    def _used_bytes(self) -> int | None:
        memory = self._query(pynvml.nvmlDeviceGetMemoryInfo)
        return None if memory is None else int(memory.used)

    def _query(self, query: Callable[[Any], T]) -> T | None:
        return None if self._handle is None else _optional(query, self._handle)


class ProgramGpuSampler(GpuSampler):
    """Counts only one program's memory. Make it before the program starts.

    `own_pids` gives the program's processes. `are_pids_hidden` says whether the driver may know
    them by other numbers, as in a container. Then, and where it gives no memory by process, the
    program is charged the card's rise, less that of the processes that were there before it.
    """

    def __init__(
        self, uuid: str, own_pids: Callable[[], Collection[int]], are_pids_hidden: bool
    ) -> None:
        super().__init__(uuid)
        self._own_pids, self._are_pids_hidden = own_pids, are_pids_hidden
        self._earlier_pids = set(self._by_process() or ())
        self._least_bytes: int | None = None
        self._rise_bytes()

    def _used_bytes(self) -> int | None:
        listed, pids = self._by_process(), set(self._own_pids()) - self._earlier_pids
        own = [used for pid, used in (listed or {}).items() if pid in pids]
        is_surely_absent = listed is not None and bool(pids) and not self._are_pids_hidden
        if None not in own and (own or is_surely_absent):
            return sum(filter(None, own))
        return self._rise_bytes()

    def _rise_bytes(self) -> int | None:
        earlier, used = self._earlier_bytes(), super()._used_bytes()
        if used is None or earlier != self._earlier_bytes():  # they changed between the readings
            return None
        rest = used - earlier  # the driver's reserve, the desktop, and the program
        self._least_bytes = rest if self._least_bytes is None else min(rest, self._least_bytes)
        return rest - self._least_bytes

    def _earlier_bytes(self) -> int:
        listed = self._by_process() or {}
        return sum(listed.get(pid) or 0 for pid in self._earlier_pids)

    def _by_process(self) -> dict[int, int | None] | None:
        if (running := self._query(pynvml.nvmlDeviceGetComputeRunningProcesses)) is None:
            return None
        through_mps = self._query(pynvml.nvmlDeviceGetMPSComputeRunningProcesses) or ()
        return {process.pid: process.usedGpuMemory for process in (*running, *through_mps)}


def joint_usage(gpus: Sequence[Usage]) -> Usage:
    """Combines the usage of a trial's GPUs. A value that one of them lacks is unknown."""

    def joined(name: str, join: Callable[[list[Any]], Any]) -> Any:
        values = [getattr(gpu, name) for gpu in gpus]
        return join(values) if values and None not in values else None

    return Usage(
        peak_vram_bytes=joined("peak_vram_bytes", max),
        gpu_utilization=joined("gpu_utilization", statistics.fmean),
        gpu_power_w=joined("gpu_power_w", sum),
    )


def _optional(query: Callable[..., T], *arguments: Any) -> T | None:
    """None where the card does not support the query."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
