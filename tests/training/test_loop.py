import itertools
import math
import os
import time
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from sweeper.data.index import DataRequest
from sweeper.training import loop, precision
from sweeper.training.checkpoint import restore_checkpoint, save_checkpoint
from sweeper.training.collation import Collator
from sweeper.training.loop import DivergedError, Trainer
from sweeper.training.optimizer import lr_factor
from sweeper.training.profiling.timing import TimedStep, scale_up
from sweeper.training.registry import load_task
from tests.support.commands import TOY

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(scope="module")
def new_trainer(tmp_path_factory):
    task, folder = load_task(TOY), tmp_path_factory.mktemp("toy")
    task.write_demo_data(folder)
    data = task.read_data(DataRequest(folder))
    defaults = {name: knob.default for name, knob in task.all_knobs.items()}
    defaults |= {"batch_size": 8, "lr": 0.05}
    return lambda seed=0, **knobs: Trainer(task, data, defaults | knobs, epochs=3, seed=seed)


def trained(trainer, epochs=(1, 2, 3)):
    for epoch in epochs:
        trainer.run_epoch(epoch)
    return torch.cat([tensor.flatten() for tensor in trainer.model.state_dict().values()])


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_it_learns(new_trainer, optimizer):
    trained(trainer := new_trainer(optimizer=optimizer))
    assert trainer.validate().metric > 0.8


@pytest.mark.parametrize(
    "speed",
    [
        {"workers": 1},
        {"workers": 3, "prefetch_factor": 4},
        {"workers": 2, "persistent_workers": False},
    ],
)
def test_speed_knobs_leave_the_weights_unchanged(new_trainer, speed):
    assert torch.equal(trained(new_trainer(**speed)), trained(new_trainer()))


def test_the_seed_changes_the_weights(new_trainer):
    assert not torch.equal(trained(new_trainer(seed=1)), trained(new_trainer()))


def test_a_checkpoint_resumes_exactly(new_trainer, tmp_path):
    first, path = new_trainer(), tmp_path / "checkpoint.pt"
    save_checkpoint(path, first, curve := [first.run_epoch(1)])
    second = new_trainer()
    assert restore_checkpoint(path, second) == curve
    assert torch.equal(trained(second, (2, 3)), trained(new_trainer()))


def test_a_checkpoint_that_holds_code_is_not_loaded(new_trainer, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    torch.save({"state": Trap()}, tmp_path / "checkpoint.pt")
    assert restore_checkpoint(tmp_path / "checkpoint.pt", new_trainer()) == []
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(("batch_size", "sizes"), [(30, [30, 30, 4]), (21, [21] * 3), (99, [64])])
def test_every_sample_is_trained_on_but_for_a_last_batch_of_one(new_trainer, batch_size, sizes):
    assert [step.samples for step in new_trainer(batch_size=batch_size).steps(1)] == sizes


def test_amp_is_real_autocast(new_trainer, monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bf16", lambda: True)
    trainer, seen = new_trainer(amp=True), set()
    trainer.model.register_forward_hook(lambda _, inputs, output: seen.add(output.dtype))
    assert trainer.run_epoch(1).precision == "bf16"
    assert seen == {torch.bfloat16}


@pytest.mark.parametrize(("is_native", "dtype"), [(True, torch.bfloat16), (False, torch.float16)])
def test_emulated_bf16_does_not_count_on_cuda(monkeypatch, is_native, dtype):
    monkeypatch.setattr(
        torch.cuda,
        "is_bf16_supported",
        lambda including_emulation=True: including_emulation or is_native,
    )
    assert precision.autocast_dtype(torch.device("cuda"), amp=True) == dtype


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.Conv3d(32, 32, 3, 1, 1), (4, 32, 2, 7, 7)), (nn.Conv2d(32, 32, 3, 2, 1), (8, 32, 1, 1))],
)
def test_tiny_convolutions_get_right_gradients_under_amp(layer, shape):
    inputs = torch.randn(shape)
    (right,) = torch.autograd.grad(layer(inputs).square().mean(), layer.weight)
    precision.keep_tiny_convolutions_in_fp32(layer)
    with torch.autocast("cpu", torch.bfloat16):
        loss = layer(inputs).float().square().mean()
    assert torch.allclose(torch.autograd.grad(loss, layer.weight)[0], right, atol=1e-5)


def test_the_schedule_rises_then_falls_to_zero():
    factors = [lr_factor(progress) for progress in np.linspace(0, 1, 11)]
    assert (factors[0], factors[2], factors[-1]) == pytest.approx((0, 1, 0))
    assert factors[2:] == sorted(factors[2:], reverse=True)


def test_an_estimate_leaves_out_the_first_steps_warm_up():
    steps = [TimedStep(10, 0.5, 30), TimedStep(10, 0.5, 1), TimedStep(10, 0.5, 1)]
    assert scale_up(steps, sample_count=1000, workers=0, queue=1) == pytest.approx(100)


@pytest.mark.parametrize("seen", [3, 12, 14])
def test_a_starved_loader_does_not_look_fast(seen):
    # Four workers take 8 s a batch each, so their batches arrive in bursts.
    steps = [TimedStep(10, 8, 8.01) if n % 4 == 0 else TimedStep(10, 0, 0.01) for n in range(seen)]
    assert scale_up(steps, sample_count=4000, workers=4, queue=8) == pytest.approx(800, rel=0.02)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_fp16_learns_although_its_scaler_skips_the_first_steps(new_trainer, monkeypatch, optimizer):
    monkeypatch.setattr(loop, "autocast_dtype", lambda *_: torch.float16)
    monkeypatch.setattr(torch, "GradScaler", partial(torch.GradScaler, init_scale=2.0**24))
    trainer = new_trainer(optimizer=optimizer)
    before = trained(trainer, epochs=())
    next(trainer.steps(1))
    assert torch.equal(trained(trainer, epochs=()), before)
    assert trained(trainer).abs().max() < 10
    assert trainer.validate().metric > 0.7


def test_a_score_holds_what_an_interval_needs(new_trainer):
    trained(trainer := new_trainer(workers=1))
    score = trainer.score(trainer.data)
    assert len(score.groups) == 32
    assert score.metric == sum(score.groups) / 32 == trainer.validate().metric


def test_batch_norm_forgets_its_starting_statistics_at_once(new_trainer, monkeypatch):
    def with_norm(*arguments):
        return nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 3))

    monkeypatch.setattr(new_trainer()._task, "build_model", with_norm)
    trainer = new_trainer(batch_size=64)
    ((inputs, _, _),) = trainer.train_loader.batches(1)
    trainer.run_epoch(1)
    assert torch.allclose(trainer.model[0].running_var, inputs.var(dim=0))


@pytest.mark.parametrize("prefetch_factor", [1, 2])
def test_a_batch_is_not_overwritten_while_it_is_in_use(new_trainer, prefetch_factor):
    loader = new_trainer(workers=2, prefetch_factor=prefetch_factor, batch_size=5).train_loader
    for epoch in (1, 2):
        plain = new_trainer(batch_size=5).train_loader.batches(epoch)
        for batch, expected in zip(loader.batches(epoch), plain, strict=True):
            time.sleep(0.02)  # for the workers to get as far ahead as they can
            assert torch.equal(batch.inputs, expected.inputs)


def test_workers_share_their_batches_room_and_give_it_back_after_a_pass(new_trainer):
    loader = new_trainer(workers=3, prefetch_factor=1, batch_size=2).train_loader
    assert len(loader) > 8

    def held_batches():
        sizes = (os.fstat(file.fileno()).st_blocks for file in loader._maker.collator.ring._files)
        return sum(size > 0 for size in sizes)

    for epoch in (1, 2):
        held = []
        for batch in loader.batches(epoch):
            held.append(held_batches())
            last = batch.inputs.clone()
        assert (max(held), held_batches()) == (4, 1)
        assert torch.equal(batch.inputs, last)


def test_samples_of_unlike_shapes_are_not_broadcast():
    (collator := Collator()).start(2)
    collator.add(np.zeros((4, 4, 3)), 0)
    with pytest.raises(ValueError, match="differ in shape"):
        collator.add(np.zeros((4, 4, 1)), 0)


def test_compiling_changes_nothing_but_rounding_and_happens_once(new_trainer, monkeypatch):
    graphs = []

    def backend(graph, _):  # the real one needs a C++ compiler, and half a minute
        graphs.append(graph)
        return graph.forward

    def with_norm(*_):
        return nn.BatchNorm1d(3)  # like most models, and unlike a Sequential, it has no length

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    monkeypatch.setattr(new_trainer()._task, "build_model", with_norm)
    trainer = new_trainer(batch_size=5)
    assert trainer.compile() > 0
    compiled_before = len(graphs)
    # Batch norm's momentum settles in the second epoch, and until then steps are not compiled.
    assert [trainer.run_epoch(it).is_steady for it in (1, 2, 3)] == [False, False, True]
    assert len(graphs) == compiled_before > 0
    assert torch.allclose(trained(trainer, ()), trained(new_trainer(batch_size=5)), atol=1e-5)


def test_only_the_last_epoch_records_groups_and_validation_can_be_skipped(new_trainer):
    trainer = new_trainer()
    skipped, scored = trainer.run_epoch(1, validates=False), trainer.run_epoch(2)
    assert (skipped.is_scored, skipped.metric, skipped.val_time_s) == (False, 0, 0)
    assert (scored.is_scored, scored.groups) == (True, ())
    last = trainer.run_epoch(3)
    assert last.groups == trainer.score(trainer.data).groups != ()
    assert torch.equal(trained(trainer, epochs=()), trained(new_trainer()))


@pytest.mark.parametrize(("overflows", "has_diverged"), [(1, False), (3, True)])
def test_one_fp16_overflow_is_not_a_divergence(new_trainer, monkeypatch, overflows, has_diverged):
    monkeypatch.setattr(loop, "autocast_dtype", lambda *_: torch.float16)
    monkeypatch.setattr(loop, "_STEPS_BETWEEN_CHECKS", 1)
    trainer, calls = new_trainer(), itertools.count()
    trainer.model.register_forward_hook(
        lambda _, __, output: output * math.inf if next(calls) < overflows else output
    )
    with pytest.raises(DivergedError) if has_diverged else nullcontext():
        assert trained(trainer).isfinite().all()
