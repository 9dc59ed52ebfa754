"""A command's GPU memory. NVML is a stand-in, whose card holds 2 GiB before the command starts."""

import os
from types import SimpleNamespace

import psutil
import pytest

from sweeper.config.options import Limits
from sweeper.system import nvml
from sweeper.worker import monitor
from tests.support.fake_nvml import pynvml as fake

GIB = 2**30
OWN, NEIGHBOUR, NEWCOMER, ON_HOST = os.getpid(), 4242, 4243, 4244
CONTAINER = "0123456789ab"


@pytest.fixture
def watch(monkeypatch):
    card = SimpleNamespace(**vars(fake.CARDS[1]))
    monkeypatch.setattr(nvml, "pynvml", fake)
    monkeypatch.setattr(fake, "CARDS", [card])

    def watch(kind, is_hidden, *readings):
        """The peak in GiB and the ending, after readings of the card's and each process's GiB."""
        monkeypatch.setattr(monitor, "is_in_pid_namespace", lambda: is_hidden)
        command = SimpleNamespace(cleanup=None)
        job = SimpleNamespace(
            gpus=[card],
            limits=Limits(max_vram_bytes=3 * GIB),
            invocation=lambda: SimpleNamespace(command=command, container_id=lambda: CONTAINER),
            ended=lambda *ending: ending,
        )
        watcher = kind(job, server=None)
        watcher.prepare()
        watcher.tree = [psutil.Process()]
        for used, processes in readings:
            card.used = used * GIB
            card.processes = {pid: size and size * GIB for pid, size in processes.items()}
            watcher.gpus[0].sample()
        return watcher.usage().peak_vram_bytes / GIB, watcher.check_gpu_memory()

    return watch


@pytest.mark.parametrize(
    ("is_hidden", "readings", "peak"),
    [
        (False, [(9, {NEIGHBOUR: 1, NEWCOMER: 5, OWN: 2})], 2),
        (False, [(7, {NEIGHBOUR: 1, NEWCOMER: 5})], 0),  # it has not started CUDA yet
        (False, [(4, {NEIGHBOUR: 1, OWN: None})], 2),
        (True, [(9, {NEIGHBOUR: 1, NEWCOMER: 5, OWN: 2})], 2),  # a driver that translates them
        (True, [(4, {NEIGHBOUR: 1, ON_HOST: 2})], 2),
        (True, [(9, {NEIGHBOUR: 6, ON_HOST: 2})], 2),
        (True, [(3, {ON_HOST: 2})], 2),  # the neighbour has left
        (True, [(1, {NEIGHBOUR: 1}), (3, {NEIGHBOUR: 1, ON_HOST: 2})], 2),  # the desktop has
    ],
)
def test_only_the_commands_own_memory_counts(watch, is_hidden, readings, peak):
    assert watch(monitor.CommandMonitor, is_hidden, *readings) == (peak, None)


@pytest.mark.parametrize("pid", [OWN, ON_HOST], ids=["seen", "hidden"])
def test_a_command_over_the_limit_is_stopped(watch, pid):
    _, (outcome, cause) = watch(monitor.CommandMonitor, True, (6, {NEIGHBOUR: 1, pid: 4}))
    assert (outcome, cause) == ("gpu_oom", "it used 4.0GiB of a GPU, over --max-vram 3.0GiB")


@pytest.mark.parametrize(("is_found", "peak"), [(True, 2), (False, 3)])
def test_a_containers_processes_are_its_cgroups(watch, monkeypatch, tmp_path, is_found, peak):
    monkeypatch.setenv("SWEEPER_CGROUP_ROOT", str(tmp_path))
    if is_found:
        (group := tmp_path / "docker" / CONTAINER).mkdir(parents=True)
        (group / "cgroup.procs").write_text(f"{ON_HOST}\n")
    reading = 5, {NEIGHBOUR: 1, NEWCOMER: 1, ON_HOST: 2}
    assert watch(monitor.ContainerMonitor, False, reading) == (peak, None)
