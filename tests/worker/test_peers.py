"""The ranks' first exchange, on real gloo. What NCCL does on a faulty machine is a stand-in."""

import threading

import pytest
import torch
from torch import distributed

from sweeper.training.process_group import PeersUnreachableError, ProcessGroup
from sweeper.worker.errors import ending_for

CPU = torch.device("cpu")


@pytest.fixture
def group(tmp_path, monkeypatch):
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        monkeypatch.setenv(name, "lo")
    yield ProcessGroup.join(0, 1, "cpu", tmp_path / "meeting")
    distributed.destroy_process_group()


def test_a_sound_exchange_passes_and_a_wrong_sum_does_not(group, monkeypatch):
    group.check_peers(CPU)
    monkeypatch.setattr(distributed, "all_reduce", torch.Tensor.zero_)
    with pytest.raises(PeersUnreachableError, match="wrong values"):
        group.check_peers(CPU)


def test_an_exchange_that_never_ends_is_a_hang_with_its_cure(group, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(distributed, "all_reduce", lambda _: released.wait())
    with pytest.raises(PeersUnreachableError) as caught:
        group.check_peers(CPU, deadline_s=0.01)
    released.set()
    ended = ending_for(caught.value, 0)
    assert ended.outcome == "hung"
    assert all(word in ended.cause for word in ("NCCL_P2P_DISABLE=1", "IOMMU", "ACS", "BIOS"))


def test_an_error_in_the_exchange_keeps_its_cause(group, monkeypatch):
    def fail(_):
        raise distributed.DistBackendError("Cuda failure 2 'out of memory'")

    monkeypatch.setattr(distributed, "all_reduce", fail)
    with pytest.raises(distributed.DistBackendError, match="out of memory"):
        group.check_peers(CPU)
