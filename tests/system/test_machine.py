import mmap
import os

import psutil
import pytest

from sweeper.system import nvml
from sweeper.system.cgroup import Cgroup
from sweeper.system.cores import cpu_name, share_out, usable_cores
from sweeper.system.memory import available_bytes, held_at_most_bytes, held_bytes
from tests.support.fake_nvml import pynvml as fake_nvml

MIB = 2**20


def cgroup(tmp_path, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return Cgroup(tmp_path, tmp_path / "membership")


def test_cgroup_v2_takes_the_tightest_limit_above_us(tmp_path):
    group = cgroup(
        tmp_path,
        "0::/pod/job",
        {
            "pod/cpu.max": "150000 100000",
            "pod/job/cpu.max": "max 100000",
            "pod/memory.max": "1000",
            "pod/memory.stat": "anon 300\nfile 600\nshmem 100",
            "pod/job/memory.max": "max",
            "pod/job/memory.events": "oom 9\noom_kill 2",
        },
    )
    assert (group.cpu_quota(), group.free_memory_bytes(), group.oom_kills()) == (1.5, 600, 2)
    assert len(usable_cores(group)) == 1


def test_cgroup_v1_in_a_container_that_sees_only_its_own_group(tmp_path):
    group = cgroup(
        tmp_path,
        "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
        {
            "cpu/cpu.cfs_quota_us": "400000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "1000",
            "memory/memory.stat": "total_rss 200\ntotal_cache 700\ntotal_shmem 50",
        },
    )
    assert (group.cpu_quota(), group.free_memory_bytes(), group.oom_kills()) == (4, 750, None)


@pytest.mark.parametrize(
    ("cores", "slots", "shares"),
    [([0, 4, 1, 5, 2], 2, ((0, 4), (1, 5))), ([3, 7], 3, ((3,), (7,), (3,)))],
)
def test_cores_are_shared_out_equally(cores, slots, shares):
    assert share_out(cores, slots) == shares


def test_a_mapped_file_is_not_held_memory(tmp_path):
    if _is_tmpfs(tmp_path):
        pytest.skip("the temporary folder is in RAM")
    (path := tmp_path / "cache").write_bytes(bytes(128 * MIB))
    before = held_bytes([os.getpid()])
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
        assert not any(pages[::4096])
        assert held_bytes([os.getpid()]) - before < 32 * MIB


def test_a_batch_waiting_in_shared_memory_is_held_memory():
    before, descriptor = held_bytes([os.getpid()]), os.memfd_create("batch")
    try:
        os.posix_fallocate(descriptor, 0, 128 * MIB)
        held = held_bytes([os.getpid()])
        assert held - before > 100 * MIB
        assert held_at_most_bytes([os.getpid()]) > held - 8 * MIB
    finally:
        os.close(descriptor)


def test_pinned_batches_are_held_beside_those_in_shared_memory():
    before, descriptor = held_bytes([os.getpid()]), os.memfd_create("batch")
    with os.fdopen(descriptor, "wb"), mmap.mmap(-1, 64 * MIB) as pinned:  # as CUDA maps them
        os.posix_fallocate(descriptor, 0, 64 * MIB)
        pinned[::4096] = bytes(64 * MIB // 4096)
        assert held_bytes([os.getpid()]) - before == pytest.approx(128 * MIB, abs=24 * MIB)


def _is_tmpfs(path):
    mounts = [it for it in psutil.disk_partitions(all=True) if path.is_relative_to(it.mountpoint)]
    return max(mounts, key=lambda mount: len(mount.mountpoint)).fstype == "tmpfs"


def test_others_on_a_gpu_are_seen(monkeypatch):
    monkeypatch.setattr(nvml, "pynvml", fake_nvml)
    samplers = [nvml.GpuSampler(uuid) for uuid in ("GPU-aaaa", "GPU-bbbb")]
    for sampler in samplers:
        sampler.sample()
    assert [it.other_use() for it in samplers] == [
        nvml.OtherUse((), 2**30, 0.3),
        nvml.OtherUse((4242,), 2**31, 0.9),
    ]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("AMD EPYC", "AMD EPYC (family 25, model 1)"),
        ("AMD EPYC  7763 64-Core Processor ", "AMD EPYC 7763 64-Core Processor"),
    ],
)
def test_a_processor_with_a_bare_name_is_told_from_others_of_its_line(tmp_path, given, name):
    text = f"processor\t: 0\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: {given}\n\n"
    (tmp_path / "cpuinfo").write_text(2 * text)
    assert cpu_name(tmp_path / "cpuinfo") == name


def test_a_throttling_limit_and_slurms_allocation_count(tmp_path, monkeypatch):
    assert (
        cgroup(tmp_path, "0::/", {"memory.high": "700", "memory.max": "900"}).free_memory_bytes()
        == 700
    )
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "64")
    assert (len(usable_cores()), available_bytes()) == (1, 64 * MIB)


def test_containers_with_a_quota_spread_over_the_hosts_cores(tmp_path, monkeypatch):
    group, firsts = cgroup(tmp_path, "0::/", {"cpu.max": "400000 100000"}), set()
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)))
    for name in "abcdefgh":
        monkeypatch.setattr("platform.node", lambda name=name: name)
        cores = usable_cores(group)
        assert len(cores) == 4
        firsts.add(cores[0])
    assert len(firsts) > 4
