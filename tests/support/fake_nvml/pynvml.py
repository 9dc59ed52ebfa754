"""Stands in for NVIDIA's library, which needs a driver. The second card has no power meter."""

from types import SimpleNamespace

NVML_ERROR_NOT_SUPPORTED, NVML_ERROR_NOT_FOUND = 3, 6
NVML_ERROR_DRIVER_NOT_LOADED, NVML_ERROR_LIBRARY_NOT_FOUND = 9, 12

CARDS = [
    SimpleNamespace(
        uuid="GPU-aaaa", busy=30, used=2**30, milliwatts=150_000, cores=[1], processes={}
    ),
    SimpleNamespace(
        uuid="GPU-bbbb", busy=90, used=2**31, milliwatts=None, cores=[0], processes={4242: 2**30}
    ),
]


class NVMLError(Exception):
    def __init__(self, value):
        self.value = value


def nvmlInit():
    pass


def nvmlSystemGetCudaDriverVersion():
    return 12020


def nvmlDeviceGetCount():
    return len(CARDS)


def nvmlDeviceGetHandleByIndex(index):
    return CARDS[index]


def nvmlDeviceGetHandleByUUID(uuid):
    for card in CARDS:
        if card.uuid == uuid:
            return card
    raise NVMLError(NVML_ERROR_NOT_FOUND)


def nvmlDeviceGetUUID(card):
    return card.uuid


def nvmlDeviceGetName(card):
    return "Tesla V100"


def nvmlDeviceGetCudaComputeCapability(card):
    return 7, 0


def nvmlDeviceGetCpuAffinity(card, words):
    if card.cores is None:
        raise NVMLError(NVML_ERROR_NOT_SUPPORTED)
    mask = sum(1 << core for core in card.cores)
    return [mask >> 64 * word & 2**64 - 1 for word in range(words)]


def nvmlDeviceGetUtilizationRates(card):
    return SimpleNamespace(gpu=card.busy)


def nvmlDeviceGetMemoryInfo(card):
    return SimpleNamespace(used=card.used)


def nvmlDeviceGetComputeRunningProcesses(card):
    return [SimpleNamespace(pid=pid, usedGpuMemory=used) for pid, used in card.processes.items()]


def nvmlDeviceGetMPSComputeRunningProcesses(card):
    return []


def nvmlDeviceGetPowerUsage(card):
    if card.milliwatts is None:
        raise NVMLError(NVML_ERROR_NOT_SUPPORTED)
    return card.milliwatts
