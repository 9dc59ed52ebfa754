"""Sharing out a cluster's GPUs and cores as slots."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.base.text import counted
from sweeper.cluster.remote import Member
from sweeper.state.hardware import Gpu, Hardware, Node
from sweeper.system.cores import share_near, share_out
from sweeper.system.slots import refuse_cpu_slots_with_gpus, usual_cpu_slots


@dataclass(frozen=True)
class NodeFacts:
    """What a node reports about itself before a sweep starts."""

    host: str
    cpu_name: str
    cores: tuple[int, ...]
    versions: dict[str, str]
    has_memory_monitor: bool
    allowed_cores: tuple[int, ...] = ()  # more than `cores`, under a quota


def working_members(members: list[Member], gpus: int | None) -> dict[Member, int]:
    """The nodes that get trials, each with how many of its GPUs to use, `gpus` in all."""
    usable = [it for it in members if it.cpus]
    free = sum(min(it.gpus, it.cpus) for it in usable)
    if not usable:
        raise BadInputError("no node of the cluster has a CPU free. See `ray status`.")
    if gpus and gpus > free:
        raise BadInputError(
            f"--gpus {gpus} is more than the cluster's {counted(free, 'free GPU')}."
        )
    if gpus == 0 or not free:
        return dict.fromkeys(usable, 0)
    chosen, left = {}, gpus or free
    for member in sorted(usable, key=lambda it: -it.gpus):
        if count := min(left, member.gpus, member.cpus):
            chosen[member], left = count, left - count
    return chosen


def lay_out(
    facts: Mapping[Member, NodeFacts],
    gpus: Mapping[Member, tuple[Gpu, ...]],
    cpu_slots: int | None,
    most_ranks: int,
) -> Hardware:
    """Divides the nodes into slots. Those of one kind get equally many cores, so times compare."""
    refuse_cpu_slots_with_gpus(cpu_slots, bool(gpus))
    nodes, taken = [], defaultdict[str, Counter[int]](Counter)
    for member, found in facts.items():
        # Nodes in containers on one machine each see all of its cores.
        users = taken[found.host]
        cores = sorted(found.cores, key=users.__getitem__)[: member.cpus]
        if cpu_slots and cpu_slots > len(cores):
            raise BadInputError(
                f"--cpu-slots {cpu_slots} is more than node {member.name}'s "
                f"{counted(len(cores), 'core')}. It counts for each node."
            )
        own = gpus.get(member, ())
        count = len(own) or cpu_slots or usual_cpu_slots(len(cores), most_ranks)
        allowed = [it for it in found.allowed_cores or found.cores if not users[it] or it in cores]
        slots = share_near(own, cores, allowed) if own else share_out(cores, count)
        users.update({core for slot in slots for core in slot})
        nodes.append(
            Node(
                name=member.name,
                ray_id=member.ray_id,
                host=found.host,
                cpu_name=found.cpu_name,
                gpus=own,
                slots=slots,
            )
        )
    nodes = [_evened(node, nodes) for node in nodes]
    kinds = Counter(node.slot_description for node in nodes for _ in node.slots)
    usual = max(nodes, key=lambda node: kinds[node.slot_description])
    return Hardware(
        device="cuda" if gpus else "cpu",
        cpu_name=usual.cpu_name,
        gpus=usual.gpus,
        slots=usual.slots,
        nodes=tuple(nodes),
    )


def _evened(node: Node, nodes: list[Node]) -> Node:
    kind = node.device_name, node.cpu_name
    each = min(len(it.slots[0]) for it in nodes if (it.device_name, it.cpu_name) == kind)
    return updated(node, slots=tuple(slot[:each] for slot in node.slots))
