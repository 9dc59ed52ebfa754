import json
from pathlib import Path

import pytest
import torch

from sweeper.data.index import DataRequest
from sweeper.system.nvml import GpuSampler
from sweeper.training import loop
from sweeper.training.profiling.timing import probe, time_pass
from sweeper.training.registry import load_task, task_names
from sweeper.workload.loop_runner import default_values
from tests.support.commands import TOY, sets, sweeper, sweeper_json

pytestmark = pytest.mark.gpu
DEVICE = "cuda"
HUNGRY = f"{Path(__file__).with_name('hungry_task.py')}:HungryTask"
REPOSITORY = {"PYTHONPATH": str(Path(__file__).parents[2])}
TWO_GPUS = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="NCCL needs two GPUs")


def new_trainer(name, folder, epochs=8, **knobs):
    task = load_task(name)
    task.write_demo_data(folder)
    data = task.read_data(DataRequest(folder))
    knobs = task.canonicalise(data, default_values(task, data) | task.quick_knobs | knobs)
    return loop.Trainer(task, data, knobs, epochs=epochs, seed=0, device=DEVICE)


def config(folder, task, epochs=2, **knobs):
    path = folder / f"config-{len(list(folder.glob('config-*')))}.yaml"
    path.write_text(json.dumps({"task": task, "epochs": epochs, "knobs": knobs}))
    return path


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("name", task_names())
def test_each_task_learns_in_each_precision(name, precision, tmp_path, monkeypatch, figures):
    if precision == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this card has no bf16")
    if precision == "fp16":  # as on a card without bf16
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    trainer = new_trainer(name, tmp_path, amp=precision != "fp32", channels_last=True)
    first, *_, last = (trainer.run_epoch(number) for number in range(1, trainer.epochs + 1))
    figures.update(metric=last.metric, epoch_time_s=last.train_time_s)
    assert last.precision == precision
    assert last.train_loss < 0.9 * first.train_loss


@pytest.mark.parametrize("is_pinned", [True, False])
def test_batches_arrive_whole_and_their_copying_is_timed(is_pinned, tmp_path, figures):
    trainer = new_trainer("action_recognition", tmp_path, workers=2, pin_memory=is_pinned)
    plain = trainer.new_loader("train", workers=0, pin_memory=False)
    wanted = [batch.inputs[0].clone() for batch in plain.batches(1)]
    arrived = []
    for batch in trainer.train_loader.batches(1):
        assert batch.inputs[0].is_pinned() == is_pinned
        arrived.append(trainer.transfer(batch).inputs[0].clone())
    assert all(torch.equal(one.cpu(), two) for one, two in zip(arrived, wanted, strict=True))
    figures["transfer_s"] = trainer.run_epoch(1).split.transfer_s
    assert figures["transfer_s"] > 0


def test_probes_and_timings(tmp_path, figures):
    trainer = new_trainer("action_recognition", tmp_path, workers=2)
    probed, timed = probe(trainer, 0, 10), time_pass(trainer, 0, 120)
    figures.update(probed_s=probed.epoch_time_s, timed_s=timed.epoch_time_s)
    assert (probed.is_whole_pass, timed.is_whole_pass) == (False, True)


def test_nvml_sees_what_torch_allocates(gpus, figures):
    sampler = GpuSampler(gpus[0].uuid)
    held = torch.ones(2**30, dtype=torch.uint8, device=DEVICE)
    sampler.sample()
    figures.update(sampler.usage().model_dump())
    assert sampler.usage().peak_vram_bytes > held.numel()


def test_a_real_gpu_oom(gpus, tmp_path):
    path = config(tmp_path, HUNGRY, gpu_mb=gpus[0].memory_bytes // 2**19)
    assert "as gpu_oom" in sweeper("train", path, cwd=tmp_path, env=REPOSITORY, expect=1).stderr


def test_max_vram(tmp_path):
    arguments = ("train", config(tmp_path, HUNGRY, gpu_mb=2500), "--max-vram", "2GiB")
    assert "as gpu_oom" in sweeper(*arguments, cwd=tmp_path, env=REPOSITORY, expect=1).stderr
    sweeper(*arguments, *sets(gpu_mb=100), cwd=tmp_path, env=REPOSITORY)


@pytest.mark.parametrize("knobs", [{"amp": True, "cache": True}, {"compile": True}], ids=str)
def test_train_in_the_supervised_child(gpus, knobs, tmp_path, figures):
    quick = load_task("action_recognition").quick_knobs | knobs | {"workers": 2}
    found = sweeper_json("train", config(tmp_path, "action_recognition", **quick), cwd=tmp_path)
    figures.update(epoch_time_s=found["epoch_time_s"], compile_s=found["compile_s"])
    assert found["hardware"].startswith(gpus[0].name)


def test_diagnose_finds_a_starved_gpu(tmp_path, figures):
    knobs = sets(sample_ms=20, batch_size=4, workers=1)
    found = sweeper_json("diagnose", TOY, *knobs, "--budget", "30s", cwd=tmp_path)
    figures.update({name: found[name] for name in ("epoch_time_s", "gpu_utilization")})
    assert found["bottleneck"] == "decode"
    assert found["gpu_utilization"] is not None


@TWO_GPUS
def test_two_gpus_train_as_one_with_the_doubled_batch(tmp_path):
    usual = {"dropout": 0.0, "optimizer": "sgd", "lr": 0.05}
    one, two = (
        sweeper_json("train", config(tmp_path, TOY, **usual, **knobs), cwd=tmp_path)
        for knobs in ({"batch_size": 10}, {"batch_size": 5, "gpus_per_trial": 2})
    )
    weights = [torch.load(it["weights_path"]) for it in (one, two)]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-4)
    assert one["metric"] == two["metric"]


@TWO_GPUS
def test_scale(tmp_path, figures):
    knobs = sets(rgb_seq_length=4, input_size=64, batch_size=4, workers=2)
    found = sweeper_json("scale", "action_recognition", *knobs, "--ranks", "1,2", cwd=tmp_path)
    figures["verdict"] = found["verdict"]
    assert [row["ranks"] for row in found["rows"]] == [1, 2]
