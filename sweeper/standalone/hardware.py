"""The GPUs and cores of a job that has this machine to itself."""

from sweeper.base.record import updated
from sweeper.config.ranks import RANKS_KNOB
from sweeper.state.hardware import Hardware
from sweeper.system.cores import slots_here
from sweeper.system.slots import find_hardware, refuse_too_many_ranks
from sweeper.workload.observer import Observer


def hardware_for(ranks: int, gpus: int | None, cores: int | None, observer: Observer) -> Hardware:
    """Find this machine's hardware, and give each rank a slot of it."""
    found = find_hardware(gpus, most_ranks=ranks)
    refuse_too_many_ranks(ranks, found, f"{RANKS_KNOB}={ranks}")
    return slots_for(ranks, found, cores, observer)


def slots_for(ranks: int, found: Hardware, cores: int | None, observer: Observer) -> Hardware:
    """A slot for each rank, with so many `cores` or else a share of all."""
    slots = slots_here(found.gpus[:ranks], ranks)
    if cores and cores > len(slots[0]):
        each = f" for each of {ranks} ranks" if ranks > 1 else ""
        observer.note(f"The config asks for {cores} cores; there are {len(slots[0])} here{each}.")
    return updated(found.first(ranks), slots=tuple(slot[:cores] for slot in slots))
