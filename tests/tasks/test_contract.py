"""What every registered task must do. A new task is covered without an edit here."""

import functools
from dataclasses import replace

import pytest
import torch

from sweeper.base.record import updated
from sweeper.config.options import CacheSettings, SweepRequest
from sweeper.system.slots import find_hardware
from sweeper.tools.inspect.contact_sheet import contact_sheet
from sweeper.training.cache_plan import CachePlan
from sweeper.training.checkpoint import restore_checkpoint, save_checkpoint
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task, task_names
from sweeper.workload.cache import cache_access
from sweeper.workload.data import read_data
from sweeper.workload.loop_runner import LoopRunner, default_values
from sweeper.workload.read_settings import read_settings
from sweeper.workload.space import build_space

pytestmark = pytest.mark.parametrize("name", task_names())
RANDOM_KNOBS = {
    "color_jitter": 0.3,
    "hue": 0.1,
    "mosaic_prob": 0.5,
    "vertical_flip_prob": 0.5,
    "randomize_input_shape_period": 2,
}


@functools.cache
def demo(name):
    return read_data(load_task(name), None, 0, lambda *_: None)


def set_up(name, items=None, **changes):
    task, data = load_task(name), demo(name)
    knobs = default_values(task, data) | dict(task.quick_knobs)
    knobs = task.canonicalise(
        data, knobs | {key: it for key, it in changes.items() if key in knobs}
    )
    if items:
        parts = {it: data.items(it)[:: len(data.items(it)) // items] for it in ("train", "val")}
        data = replace(data, **parts, all_classes=data.classes)
    access = updated(cache_access(CacheSettings(), None), data=name)
    return task, data, knobs, CachePlan(task, data, knobs, access, cores=2)


def new_trainer(name, epochs, items=None, **changes):
    task, data, knobs, cache_plan = set_up(name, items, **changes)
    cache_plan.fill(lambda _: None)
    return Trainer(task, data, knobs, epochs=epochs, seed=0, reader=cache_plan.reader())


def tensors_of(batch):
    found = []
    batch.map(lambda it: found.append(it.clone()))
    return found


@pytest.mark.slow
def test_it_learns_its_demo_data(name):
    trainer = new_trainer(name, epochs=6, cache=True)
    before = trainer.validate().metric
    for epoch in range(1, 7):
        list(trainer.steps(epoch))
    assert before < 0.45
    assert trainer.validate().metric > 0.55
    assert demo(name).problems == []


def test_speed_knobs_leave_its_samples_unchanged(name):
    def passes(**speed):
        trainer = new_trainer(name, epochs=2, items=20, batch_size=6, **RANDOM_KNOBS, **speed)
        loaders = (trainer.train_loader, 1), (trainer.train_loader, 2), (trainer.val_loader, 0)
        found = [[(tensors_of(it), it.cost) for it in one.batches(epoch)] for one, epoch in loaders]
        misses = sum(cost.misses.count for batches in found for _, cost in batches)
        return misses, [[it for tensors, _ in batches for it in tensors] for batches in found]

    (plain_misses, plain), (misses, fast) = (
        passes(),
        passes(cache=True, workers=2, prefetch_factor=1),
    )
    assert misses == 0 < plain_misses
    for one, other in zip(plain, fast, strict=True):
        assert all(torch.equal(*pair) for pair in zip(one, other, strict=True))
    assert not torch.equal(plain[0][0], plain[1][0]), "each epoch draws afresh"


def test_it_resumes_from_a_checkpoint_exactly(name, tmp_path):
    whole, resumed = (
        new_trainer(name, 2, items=20, batch_size=4, cache=True, **RANDOM_KNOBS) for _ in "ab"
    )
    save_checkpoint(path := tmp_path / "checkpoint.pt", whole, [whole.run_epoch(1)])
    restore_checkpoint(path, resumed)
    assert whole.run_epoch(2).metric == resumed.run_epoch(2).metric
    weights = whole.model.state_dict()
    assert all(torch.equal(it, weights[key]) for key, it in resumed.model.state_dict().items())


def test_a_probe_reads_every_part_from_the_cache_and_trains_on_it(name, tmp_path):
    task, data, knobs, cache_plan = set_up(name, items=20, cache=True, **RANDOM_KNOBS)
    reader, _ = cache_plan.probe_reader(lambda _: None, tmp_path)
    trainer = Trainer(task, data, knobs, epochs=1, seed=0, reader=reader, is_probe=True)
    for loader in (trainer.val_loader, trainer.train_loader):
        assert (sample := loader.one_sample(0)).cost.misses.count == 0
    assert trainer.train_on(trainer.augmented(sample.resized(3))).isfinite()


def test_its_default_space_and_its_remedies_can_be_trained(name):
    task, data, knobs, _ = set_up(name)
    space, baseline = build_space(
        read_settings(SweepRequest(task=name)), LoopRunner(task, data), find_hardware(0)
    )
    assert set(space.domains) == set(baseline) == set(task.all_knobs)
    variations = task.variations(knobs)
    for change in (*variations.lighter, variations.larger_model):
        assert set(change) <= set(knobs)
        for key, value in change.items():
            task.check_value(key, value)


def test_it_has_a_contact_sheet(name):
    task, data, knobs, _ = set_up(name)
    assert contact_sheet(task, data, knobs).getcolors(1000) is None, "pictures, not just captions"
