"""What a sweep runs on. A slot is one GPU with its cores, or without a GPU just the cores."""

from typing import Literal, Self

from sweeper.base.record import Record, updated
from sweeper.base.text import counted


class Gpu(Record):
    """One GPU that a sweep may use."""

    visible_as: str  # its entry in CUDA_VISIBLE_DEVICES
    uuid: str
    name: str
    memory_bytes: int
    compute_capability: tuple[int, int] | None = None
    near_cores: tuple[int, ...] = ()  # those of its NUMA node, if the driver says


class _Machine(Record):
    """The GPUs and cores of one machine."""

    cpu_name: str
    gpus: tuple[Gpu, ...] = ()
    slots: tuple[tuple[int, ...], ...]  # the cores of each, in the order of `gpus`

    @property
    def device_name(self) -> str:
        return self.gpus[0].name if self.gpus else self.cpu_name

    @property
    def slot_description(self) -> str:
        """A slot in words. Epoch times are comparable exactly when this is the same."""
        return self.describe_slot(self.device_name)

    def describe_slot(self, device_name: str) -> str:
        """The slot with this device in words, since one machine's GPUs may differ."""
        cores = f"{counted(len(self.slots[0]), 'core')} of {self.cpu_name}"
        return f"{device_name} with {cores}" if self.gpus else cores


class Node(_Machine):
    """One machine of a cluster. Outside a cluster its names are empty."""

    name: str = ""
    ray_id: str = ""
    host: str = ""  # equal for nodes that share one machine's cores and RAM


class Hardware(_Machine):
    """All that a sweep runs on. In a cluster, its own fields are the node's that sets all times."""

    device: Literal["cpu", "cuda"]
    nodes: tuple[Node, ...] = ()

    @property
    def by_name(self) -> dict[str, Node]:
        """The cluster's nodes, or this machine as the only one."""
        alone = Node(cpu_name=self.cpu_name, gpus=self.gpus, slots=self.slots)
        return {node.name: node for node in self.nodes or (alone,)}

    @property
    def rank_noun(self) -> str:
        return "GPU" if self.gpus else "CPU rank"

    def first(self, slots: int) -> Self:
        """This machine with only its first `slots` slots."""
        return updated(self, gpus=self.gpus[:slots], slots=self.slots[:slots])

    def describe_ranks(self, ranks: int) -> str:
        return self.slot_description if ranks == 1 else f"{ranks} × {self.slot_description}"


def name_of(gpus: tuple[Gpu, ...]) -> str:
    """The distinct model names of some GPUs, joined for a sentence."""
    return " and ".join(dict.fromkeys(gpu.name for gpu in gpus))
