"""Copies, NVML, memory limits, resuming, compiling and several cards."""

import os
from pathlib import Path

import pytest
import torch

from sweeper.system.memory import held_bytes
from sweeper.system.nvml import GpuSampler, ProgramGpuSampler
from sweeper.system.procfs import is_in_pid_namespace
from sweeper.training.profiling.timing import time_pass
from sweeper.training.registry import load_task
from tests.gpu.rig import (
    CARD_ONLY,
    DEVICE,
    GPU_TASK,
    ON_CARD,
    REPOSITORY,
    config,
    judge,
    new_trainer,
    sized,
    supervised,
)
from tests.support.commands import TOY, sets, sweeper, sweeper_json
from tests.tasks import test_suppression

pytestmark = pytest.mark.gpu
ACTION = "action_recognition"


def skip_with_one_card(gpus):
    if len(gpus) == 1:
        pytest.skip("NCCL needs two GPUs")


def test_a_paused_training_resumes_to_the_same_weights(demo_data, tmp_path):
    with supervised(TOY, demo_data(TOY), 2, amp=ON_CARD, batch_size=8) as run:
        straight, paused = (
            {"checkpoint": tmp_path / f"{name}.pt", "save_weights_to": tmp_path / f"{name}.weights"}
            for name in ("straight", "paused")
        )
        run(**straight)
        run(**paused, last_epoch=1)
        assert [epoch.number for epoch in run(**paused, epochs_recorded=1).curve] == [2]
    torch.testing.assert_close(*(torch.load(it["save_weights_to"]) for it in (straight, paused)))


def test_batches_arrive_whole_and_their_copying_is_timed(demo_data, figures):
    for name, pins in {"pinned": True, "pageable": False}.items():
        trainer = new_trainer(ACTION, demo_data(ACTION), workers=2, pin_memory=pins)
        plain = trainer.new_loader("train", workers=0, pin_memory=False)
        wanted = [batch.inputs[0].clone() for batch in plain.batches(1)]
        arrived = []
        for batch in trainer.train_loader.batches(1):
            assert batch.inputs[0].is_pinned() == (pins and ON_CARD)
            arrived.append(trainer.transfer(batch).inputs[0].clone())
        assert all(torch.equal(one.cpu(), two) for one, two in zip(arrived, wanted, strict=True))
        trainer.warm_up()
        timed = time_pass(trainer, 0, 120)
        figures[name] = {"transfer_s": timed.split.transfer_s, "epoch_s": timed.epoch_time_s}
        assert timed.is_whole_pass
        assert (timed.split.transfer_s > 0) == ON_CARD


@CARD_ONLY
def test_pinned_memory_counts_as_the_jobs_ram(figures):
    """`--max-ram`, `scale` and the planner's limits rest on this."""
    torch.ones(1).pin_memory()  # starts CUDA
    before = held_bytes([os.getpid()])
    pinned = torch.ones(2**28, dtype=torch.uint8, pin_memory=True)
    figures["rise_over_size"] = (held_bytes([os.getpid()]) - before) / pinned.nbytes
    assert figures["rise_over_size"] == pytest.approx(1, abs=0.1)


@CARD_ONLY
def test_nvml_sees_what_torch_allocates(gpus, figures):
    whole = GpuSampler(gpus[0].uuid)
    own = ProgramGpuSampler(gpus[0].uuid, lambda: [os.getpid()], is_in_pid_namespace())
    held = torch.ones(2**30, dtype=torch.uint8, device=DEVICE)
    for name, sampler in {"card": whole, "program": own}.items():
        sampler.sample()
        figures[name] = sampler.usage().model_dump()
    assert whole.usage().peak_vram_bytes > held.numel()
    assert held.numel() < own.usage().peak_vram_bytes < 2 * held.numel()  # with the context


@CARD_ONLY
def test_the_cores_near_a_card_are_those_that_the_kernel_names(gpus, figures):
    card = torch.cuda.get_device_properties(0)
    address = f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}.0"
    figures["near_cores"] = len(gpus[0].near_cores)
    if not (mask := Path("/sys/bus/pci/devices", address, "local_cpus")).exists():
        pytest.skip("the kernel does not list the card")
    bits, allowed = int(mask.read_text().replace(",", ""), 16), os.sched_getaffinity(0)
    assert allowed & set(gpus[0].near_cores) == {core for core in allowed if bits >> core & 1}


def test_boxes_are_suppressed_as_torchvision_does_it_on_the_device():
    with torch.device(DEVICE):
        test_suppression.test_a_whole_batch_is_suppressed_exactly_as_torchvision_does_each_image(
            1000, 80, 0.3
        )


@CARD_ONLY
def test_a_real_gpu_oom(gpus, tmp_path):
    path = config(tmp_path, GPU_TASK, gpu_mb=gpus[0].memory_bytes // 2**19)
    assert "as gpu_oom" in sweeper("train", path, cwd=tmp_path, env=REPOSITORY, expect=1).stderr


@CARD_ONLY
def test_max_vram(tmp_path):
    arguments = ("train", config(tmp_path, GPU_TASK, gpu_mb=2500), "--max-vram", "2GiB")
    assert "as gpu_oom" in sweeper(*arguments, cwd=tmp_path, env=REPOSITORY, expect=1).stderr
    sweeper(*arguments, *sets(gpu_mb=100), cwd=tmp_path, env=REPOSITORY)


def test_diagnose_finds_a_starved_gpu(tmp_path, figures):
    knobs = sets(sample_ms=20, batch_size=4, workers=1)
    found = sweeper_json("diagnose", TOY, *knobs, "--budget", "15s", cwd=tmp_path)
    figures.update({it: found[it] for it in ("bottleneck", "epoch_time_s", "gpu_utilization")})
    assert (found["gpu_utilization"] is not None) == ON_CARD
    judge(found["bottleneck"] == "decode", "the loader was not blamed")


def test_two_gpus_train_as_one_with_the_doubled_batch(gpus, tmp_path):
    skip_with_one_card(gpus)
    usual = {"dropout": 0.0, "optimizer": "sgd", "lr": 0.05}
    one, two = (
        sweeper_json("train", config(tmp_path, TOY, **usual, **knobs), cwd=tmp_path)
        for knobs in ({"batch_size": 10}, {"batch_size": 5, "gpus_per_trial": 2})
    )
    weights = [torch.load(it["weights_path"]) for it in (one, two)]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-4)
    assert one["metric"] == two["metric"]


def test_scale(gpus, demo_data, tmp_path, figures):
    skip_with_one_card(gpus)
    knobs = sets(**sized({"input_size": 64}, load_task(ACTION).quick_knobs), workers=sized(2, 0))
    options = ["--data", demo_data(ACTION), "--ranks", "1,2", "--budget", "20s"]
    found = sweeper_json("scale", ACTION, *knobs, *options, cwd=tmp_path)
    figures["verdict"] = found["verdict"]
    assert [row["ranks"] for row in found["rows"]] == [1, 2]


@pytest.mark.parametrize(
    "knobs",
    [{"amp": True, "cache": True}, pytest.param({"compile": True}, marks=CARD_ONLY)],
    ids=["cached", "compiled"],
)
def test_train_in_the_supervised_child(gpus, knobs, demo_data, tmp_path, figures):
    quick = load_task(ACTION).quick_knobs | knobs | {"workers": 2}
    path = config(tmp_path, ACTION, 2, demo_data(ACTION), **quick)
    found = sweeper_json("train", path, cwd=tmp_path)
    figures.update(epoch_time_s=found["epoch_time_s"], compile_s=found["compile_s"])
    assert len(found["curve"]) == 2
    assert all(found["hardware"].startswith(gpu.name) for gpu in gpus[:1])
