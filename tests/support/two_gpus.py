"""`sweeper` on a machine that declares two GPUs. Ray hands them out; the CPU does the sums."""

import sys

from sweeper.base.record import updated
from sweeper.cli import main
from sweeper.state.hardware import Gpu
from sweeper.system import slots as hardware

CORES = tuple(hardware.usable_cores())
HALF = len(CORES) // 2
V100 = {"name": "Tesla V100", "memory_bytes": 2**34, "compute_capability": (7, 0)}
GPUS = (
    Gpu(visible_as="5", uuid="GPU-aaaa", near_cores=CORES[HALF:], **V100),
    Gpu(visible_as="3", uuid="GPU-bbbb", near_cores=CORES[:HALF], **V100),
)


def declared_hardware(*_, find_hardware=hardware.find_hardware, **__):
    slots = hardware.slots_here(GPUS, len(GPUS))
    return updated(find_hardware(gpus=0), gpus=GPUS, slots=slots)


usual = hardware.find_hardware
for name, module in list(sys.modules.items()):  # in a warm fork, many have imported it already
    if name.startswith("sweeper.") and vars(module).get("find_hardware") is usual:
        module.find_hardware = declared_hardware
main()
