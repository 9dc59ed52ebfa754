"""Giving a job the cores of the GPUs that Ray has reserved for it."""

import fcntl
from contextlib import ExitStack
from pathlib import Path

from sweeper.state.hardware import Gpu, Node


def claim_cores(
    node: Node, gpus: tuple[Gpu, ...], scratch: Path, held: ExitStack
) -> tuple[int, ...]:
    """The cores of a slot for each GPU, in their order. They are the job's until `held` closes.

    Ray picks a job's GPUs, so only its actor can pick the cores. Each GPU gets its own slot. In a
    shared cluster Ray may give one that has none, and that takes the nearest slot that is free.
    A lock file for each slot keeps the node's actors apart, and is freed even if one dies.
    """
    slots: dict[Gpu, int] = {}
    for gpu in sorted(gpus, key=lambda it: it not in node.gpus):
        choices = [slot for slot in _nearest_first(node, gpu) if slot not in slots.values()]
        free = (slot for slot in choices if _lock(scratch / f"slot-{slot}.lock", held))
        slots[gpu] = next(free, choices[0])  # an actor that is being ended may still hold one
    return tuple(core for gpu in gpus for core in node.slots[slots[gpu]])


def _nearest_first(node: Node, gpu: Gpu) -> list[int]:
    def distance(slot: int) -> tuple[bool, int]:
        return node.gpus[slot] != gpu, len(set(node.slots[slot]) - set(gpu.near_cores))

    return sorted(range(len(node.slots)), key=distance)


def _lock(path: Path, held: ExitStack) -> bool:
    try:
        fcntl.flock(held.enter_context(path.open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
