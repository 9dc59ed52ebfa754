import pytest

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.cluster.layout import NodeFacts, lay_out, working_members
from sweeper.cluster.remote import Member
from sweeper.state.hardware import Gpu

HEAD, SMALL, LARGE, OLD = (
    Member(name, name, cpus, gpus)
    for name, cpus, gpus in (("head", 4, 0), ("small", 8, 2), ("large", 64, 4), ("old", 16, 4))
)


def facts(member, host=None):
    return NodeFacts(host or member.name, "cpu", tuple(range(64)), {}, False)


def cards(member, name):
    gpu = {"uuid": "", "name": name, "memory_bytes": 1}
    return tuple(Gpu(visible_as=str(index), **gpu) for index in range(member.gpus))


def test_only_nodes_with_gpus_work_where_there_are_any():
    members = [HEAD, SMALL, LARGE]
    assert working_members(members, None) == {LARGE: 4, SMALL: 2}
    assert working_members(members, 5) == {LARGE: 4, SMALL: 1}
    assert working_members(members, 0) == dict.fromkeys(members, 0)
    with pytest.raises(BadInputError, match="6 free GPUs"):
        working_members(members, 7)


def test_like_gpus_get_equal_cores_and_the_commonest_kind_is_the_measure():
    gpus = {OLD: cards(OLD, "V100"), SMALL: cards(SMALL, "A100"), LARGE: cards(LARGE, "A100")}
    hardware = lay_out({it: facts(it) for it in gpus}, gpus, None, 1)
    assert hardware.slot_description == "A100 with 4 cores of cpu"
    assert [len(node.slots) for node in hardware.nodes] == [4, 2, 4]
    assert len({node.slot_description for node in hardware.nodes}) == 2


def test_nodes_on_one_machine_get_different_cores():
    nodes = lay_out({it: facts(it, "same") for it in (HEAD, SMALL)}, {}, None, 1).nodes
    first, second = ({core for slot in node.slots for core in slot} for node in nodes)
    assert first and not first & second


def test_nodes_on_one_machine_get_different_cores_near_their_gpus():
    near = tuple(range(32, 64))
    gpus = {
        member: tuple(updated(gpu, near_cores=near) for gpu in cards(member, "A100"))
        for member in (SMALL, OLD)
    }
    nodes = lay_out({it: facts(it, "same") for it in gpus}, gpus, None, 1).nodes
    cores = [core for node in nodes for slot in node.slots for core in slot]
    assert len(cores) == len(set(cores)) == 24
    assert set(cores) <= set(near)
