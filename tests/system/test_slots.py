"""NVML is a stand-in here, and so is torch's answer where a working GPU is needed."""

import pytest

from sweeper.base.errors import BadInputError
from sweeper.standalone.hardware import slots_for
from sweeper.state.events import Usage
from sweeper.system import cores, nvml
from sweeper.system import slots as hardware
from tests.support.fake_nvml import pynvml as fake


@pytest.fixture(autouse=True)
def two_cards(monkeypatch):
    monkeypatch.setattr(nvml, "pynvml", fake)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


def torch_sees(monkeypatch, *uuids, error=None):
    devices = [{"uuid": it, "name": "V100", "memory_bytes": 1, "error": error} for it in uuids]
    report = {"torch": "2.14.1", "devices": devices, "error": None}
    monkeypatch.setattr(hardware, "_ask_torch", lambda: report)


def test_visible_devices_are_honoured_and_matched_by_uuid(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
    torch_sees(monkeypatch, "bbbb", "aaaa")
    found = hardware.find_hardware()
    assert [(it.visible_as, it.uuid) for it in found.gpus] == [("1", "GPU-bbbb"), ("0", "GPU-aaaa")]
    assert (found.device, len(found.slots)) == ("cuda", 2)
    assert len(hardware.find_hardware(gpus=1).slots) == 1
    with pytest.raises(BadInputError, match="more than the 2 visible"):
        hardware.find_hardware(gpus=3)


@pytest.fixture
def two_sockets(monkeypatch):
    """128 cores. The first card is on the second socket."""
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(128)))
    monkeypatch.setattr(cores, "_first_sibling", lambda core: core)
    monkeypatch.setattr(cores.Cgroup, "cpu_quota", lambda _: None)
    monkeypatch.setattr(fake.CARDS[0], "cores", range(64, 128))
    monkeypatch.setattr(fake.CARDS[1], "cores", range(64))
    torch_sees(monkeypatch, "aaaa", "bbbb")


def test_a_slot_has_the_cores_near_its_gpu_in_any_visible_order(two_sockets, monkeypatch):
    first, second = tuple(range(64)), tuple(range(64, 128))
    assert hardware.find_hardware().slots == (second, first)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
    torch_sees(monkeypatch, "bbbb", "aaaa")
    found = hardware.find_hardware()
    assert found.slots == (first, second)
    assert found.gpus[0].compute_capability == (7, 0)


@pytest.mark.parametrize("host", "abcd")
def test_a_quota_is_spent_on_near_cores(two_sockets, monkeypatch, host):
    monkeypatch.setattr("platform.node", lambda: host)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "9")
    first, second = hardware.find_hardware().slots
    assert len(first) == len(second) == 4
    assert min(first) >= 64 > max(second)


def test_gpus_on_one_socket_share_it_equally(two_sockets, monkeypatch):
    monkeypatch.setattr(fake.CARDS[1], "cores", range(64, 128))
    first, second = hardware.find_hardware().slots
    assert sorted(first + second) == list(range(128))
    assert [sum(core >= 64 for core in slot) for slot in (first, second)] == [32, 32]


@pytest.mark.parametrize("near", [None, range(64, 128)])
def test_cores_that_are_not_allowed_or_not_known_are_done_without(two_sockets, monkeypatch, near):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {2, 3, 4, 5})
    monkeypatch.setattr(fake.CARDS[0], "cores", near)
    assert hardware.find_hardware().slots == ((4, 5), (2, 3))


def test_a_lone_job_with_few_cores_gets_near_ones(two_sockets):
    alone = slots_for(1, hardware.find_hardware(), cores=4, observer=None)
    assert alone.slots == ((64, 65, 66, 67),)


def test_a_card_without_kernels_is_refused_with_the_install_command(monkeypatch):
    torch_sees(monkeypatch, "aaaa", error="CUDA error: no kernel image is available\nmore")
    with pytest.raises(
        BadInputError, match=r"(?s)Tesla V100.*no kernel image.*pip install.*/cu126"
    ):
        hardware.find_hardware()


def test_a_gpu_that_the_real_torch_cannot_reach_never_falls_back_to_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-aaaa")  # no real card has this name
    with pytest.raises(BadInputError, match=r"(?s)cannot run on the Tesla V100.*--gpus 0"):
        hardware.find_hardware()


def test_the_cpu_is_used_when_asked_for(monkeypatch):
    assert hardware.find_hardware(gpus=0).device == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert hardware.find_hardware().device == "cpu"


def test_a_broken_driver_is_not_taken_for_no_gpu(monkeypatch):
    def mismatch():
        raise fake.NVMLError(18)

    monkeypatch.setattr(fake, "nvmlInit", mismatch)
    with pytest.raises(BadInputError, match="driver does not answer"):
        hardware.find_hardware()


@pytest.mark.parametrize(
    ("uuid", "usage"),
    [
        ("GPU-aaaa", Usage(peak_vram_bytes=2**30, gpu_utilization=0.3, gpu_power_w=150)),
        ("GPU-bbbb", Usage(peak_vram_bytes=2**31, gpu_utilization=0.9)),
        ("GPU-gone", Usage()),
    ],
)
def test_a_figure_that_a_card_lacks_is_absent(uuid, usage):
    sampler = nvml.GpuSampler(uuid)
    sampler.sample()
    assert sampler.usage() == usage
