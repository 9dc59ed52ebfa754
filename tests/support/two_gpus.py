"""`sweeper` on a machine that declares two GPUs. Ray hands them out; the CPU does the sums."""

from sweeper.cli import main
from sweeper.core.spec import Gpu
from sweeper.sweep import hardware, preparation, train_setup

GPUS = (
    Gpu(visible_as="5", uuid="GPU-aaaa", name="Tesla V100", memory_bytes=2**34),
    Gpu(visible_as="3", uuid="GPU-bbbb", name="Tesla V100", memory_bytes=2**34),
)


def declared_hardware(*_):
    slots = hardware.share_out(hardware.usable_cores(), len(GPUS))
    return hardware.find_hardware(gpus=0).model_copy(update={"gpus": GPUS, "slots": slots})


preparation.find_hardware = train_setup.find_hardware = declared_hardware
main()
