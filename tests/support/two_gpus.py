"""`sweeper` on a machine that declares two GPUs. Ray hands them out; the CPU does the sums."""

from sweeper.base.record import updated
from sweeper.cli import main
from sweeper.state.hardware import Gpu
from sweeper.system import slots as hardware

GPUS = (
    Gpu(visible_as="5", uuid="GPU-aaaa", name="Tesla V100", memory_bytes=2**34),
    Gpu(visible_as="3", uuid="GPU-bbbb", name="Tesla V100", memory_bytes=2**34),
)


def declared_hardware(*_, find_hardware=hardware.find_hardware, **__):
    slots = hardware.share_out(hardware.usable_cores(), len(GPUS))
    return updated(find_hardware(gpus=0), gpus=GPUS, slots=slots)


hardware.find_hardware = declared_hardware
main()
