import random
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset

from sweeper import BadInputError, DatasetTask
from sweeper.config.options import SweepRequest
from sweeper.config.plan import Portions
from sweeper.data.index import DataRequest
from sweeper.data.subset import search_part
from sweeper.training.custom import user_metrics
from sweeper.training.custom.dataset_task import default_space, own_data
from sweeper.training.custom.datasets import known_labels
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data
from sweeper.workload.read_settings import read_settings
from tests.support.commands import SUPPORT
from tests.support.dataset_tasks import ByCollection, ByLoss, BySample, ByWhole, Points


def index_of(task, seed=0, path=None):
    return read_data(task, path or own_data(task), seed, lambda *_: None)


def trainer_of(task, **changes):
    knobs = {name: it.default for name, it in task.all_knobs.items()} | task.baseline | changes
    return Trainer(task, index_of(task), knobs, epochs=2, seed=0)


def with_data(train, val=None):
    pair = (train, Points() if val is None else val)
    return type("Mine", (ByLoss,), {"datasets": lambda self, data, knobs: pair})()


def test_speed_knobs_change_nothing_though_data_and_model_draw_from_global_generators():
    def weights(**knobs):
        trainer = trainer_of(BySample(), **knobs)
        scores = [trainer.run_epoch(it).metric for it in (1, 2)]
        trainer.train_loader.close(), trainer.val_loader.close()
        return scores, [it.tolist() for it in trainer.model.parameters()]

    alone = weights(workers=0)
    assert alone[0][-1] > 0.75
    assert weights(workers=2) == alone == weights(workers=1, persistent_workers=False)


def test_augmentation_differs_between_epochs():
    loader = trainer_of(ByLoss(), batch_size=70).train_loader
    one, two = (sorted(next(loader.batches(it)).inputs.flatten().tolist()) for it in (1, 2))
    assert len(set(one) & set(two)) < 3


def test_a_random_split_follows_the_sweeps_seed_alone():
    def split(seed):
        torch.manual_seed(random.SystemRandom().getrandbits(32))
        return index_of(ByLoss(), seed).fingerprint()

    assert split(1) == split(1) != split(2)


def test_a_subset_keeps_each_classes_share_and_loads_its_own_samples():
    task = with_data(Points())
    part = search_part(index_of(task), Portions(train=0.5, train_floor=1), seed=0)
    samples = task.samples(part, {}, "train", None)
    targets = [samples.load(it, np.random.default_rng(0))[1] for it in range(len(samples))]
    assert Counter(targets) == {0: 40, 1: 10}


def test_labels_are_found_through_wrappers_but_not_among_real_numbers():
    pairs = TensorDataset(torch.zeros(3, 2), torch.tensor([5, 6, 7]))
    assert known_labels(ConcatDataset([Subset(pairs, [2, 0]), pairs])) == [7, 5, 5, 6, 7]
    assert known_labels(TensorDataset(torch.zeros(3, 2), torch.rand(3))) is None
    ages = TensorDataset(torch.zeros(50, 4), torch.arange(50))
    assert len(index_of(with_data(ages)).classes) == 1


@pytest.mark.parametrize("task", [ByLoss, BySample, ByWhole, ByCollection])
def test_a_score_does_not_depend_on_the_batch_size_or_on_an_earlier_validation(task):
    if task is ByCollection:
        pytest.importorskip("torchmetrics")
    small, whole = trainer_of(task(), batch_size=7), trainer_of(task(), batch_size=30)
    assert small.validate() == small.validate()
    assert small.validate().metric == pytest.approx(whole.validate().metric, rel=1e-5)


def test_scores_are_those_of_the_users_own_arithmetic():
    trainer = trainer_of(ByLoss(), batch_size=30)
    batch = next(trainer.val_loader.batches(0))
    outputs = trainer.model.eval()(batch.inputs).detach()
    loss = nn.functional.cross_entropy(outputs, batch.targets)
    assert trainer.validate().metric == pytest.approx(float(loss))
    accuracy = (outputs.argmax(dim=1) == batch.targets).double().mean()
    scored = (trainer := trainer_of(BySample())).score(trainer.data)
    assert scored.metric == pytest.approx(float(accuracy)) == np.mean(scored.groups)
    assert trainer_of(ByWhole()).validate().other_metrics == {"seen": 30}


def test_a_loss_or_an_error_is_minimised_unless_the_class_says_otherwise():
    assert (ByLoss().goal, ByLoss().metric_name, BySample().goal) == (
        "minimize",
        "loss",
        "maximize",
    )
    error = pytest.importorskip("torchmetrics").MeanSquaredError()
    assert type("Mine", (ByLoss,), {"metric": error})().goal == "minimize"


def test_a_metric_gets_full_floats_under_amp_and_may_not_keep_too_much(monkeypatch):
    metric = user_metrics.metric_from(lambda out, _: out.numpy().max(), None, "top")
    metric.update(torch.tensor([1, 3], dtype=torch.bfloat16), torch.zeros(2))
    assert metric.compute() == {"top": 3}
    monkeypatch.setattr(user_metrics, "_MOST_KEPT_BYTES", 100)
    with pytest.raises(BadInputError, match="a score for each sample"):
        metric.update(torch.zeros(50), torch.zeros(50))


def test_a_generator_of_the_data_sets_own_is_reported():
    class Own(Points):
        rng = np.random.default_rng(0)

        def __getitem__(self, index):
            return self.rng.random(4), 0

    assert index_of(ByLoss()).problems == []
    [problem] = index_of(with_data(Own())).problems
    assert "training set gives different samples" in problem


@pytest.mark.parametrize(
    ("train", "complaint"),
    [
        (DataLoader(Points()), "Return its `.dataset`"),
        (iter([]), "needs __len__ and __getitem__"),
        ([], "training set is empty"),
        ([{"image": 1, "label": 2}], "is a dict. It must be a pair"),
        ([(object(), 1)], "cannot be put in a batch"),
    ],
)
def test_unusable_data_sets_are_refused(train, complaint):
    with pytest.raises(BadInputError, match=complaint):
        index_of(with_data(train))


def test_a_knob_may_not_change_which_samples_there_are():
    class Mine(ByLoss):
        def datasets(self, data, knobs):
            return Subset(Points(), range(knobs["width"])), Points()

    with pytest.raises(BadInputError, match="no knob may change them"):
        trainer_of(Mine(), width=9)


def test_the_class_gives_the_space_and_its_file_stands_for_the_data(tmp_path):
    settings = read_settings(SweepRequest(task=f"{SUPPORT}/dataset_tasks.py:ByLoss"))
    assert settings.default_domains["width"].values == (4, 8)
    assert (settings.epochs, settings.default_baseline["lr"]) == (2, 0.05)
    assert settings.data == SUPPORT.resolve() / "dataset_tasks.py"
    assert index_of(settings.task).path is None
    (tmp_path / "a").touch()
    assert index_of(settings.task, path=tmp_path).path == tmp_path


@pytest.mark.parametrize(
    ("space", "complaint"),
    [
        ({"widht": [1]}, r"Mine.space\['widht'\]: unknown knob .* 'width'"),
        ({"width": [1.5]}, "whole number"),
        ({"width": [nn.ReLU]}, "Give such a choice a name"),
    ],
)
def test_a_bad_space_is_refused_with_its_place(space, complaint):
    task = type("Mine", (ByLoss,), {"space": space})()
    with pytest.raises(BadInputError, match=complaint):
        default_space(task).domains(task.all_knobs)


def test_a_package_offers_a_task_by_its_entry_point(tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[sweeper.tasks]\npoints = tests.support.dataset_tasks:BySample\nbroken = broken_one:Task\n"
    )
    (tmp_path / "broken_one.py").write_text("import not_installed\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert len(index_of(read_settings(SweepRequest(task="points")).task).train) == 70
    with pytest.raises(BadInputError, match=r'last\):\n  File ".*broken_one.py", line 1'):
        load_task("broken")


HEAD = "from tests.support.dataset_tasks import *\nclass Mine(ByLoss):\n"


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("  x = 1 / 0", "line 3, in Mine\n    x = 1 / 0"),
        ("  x = (", "SyntaxError"),
        ("  raise SystemExit(2)", "ended the program"),
        ("  x = sweeper.run('segmentation')", "starts a sweep when it is imported"),
        ("  def __init__(self): {}['a']", "KeyError: 'a'"),
        ("  def datasets(self, data, knobs): return data / 'train'", "datasets(data=None) failed"),
        ("  knobs = {'width': [1, 2]}", "go in `space`"),
        ("  metric = nn.functional.l1_loss", "is less of Mine's metric better?"),
        ("  goal = 'min'", '"maximize" or "minimize"'),
    ],
)
def test_an_error_in_the_users_code_shows_their_frames_only(tmp_path, body, told):
    (tmp_path / "mine.py").write_text(f"{HEAD}{body}\n")
    before = list(sys.path)
    with pytest.raises(BadInputError) as caught:
        index_of(load_task(f"{tmp_path}/mine.py:Mine"))
    sys.path[:] = before
    assert told in str(caught.value)
    assert all("mine.py" in it for it in str(caught.value).splitlines() if 'File "' in it)


def test_a_module_beside_the_task_wins_over_an_installed_one(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "importlinter", raising=False)
    (tmp_path / "importlinter.py").write_text("EPOCHS = 17\n")
    (tmp_path / "mine.py").write_text(f"{HEAD}  from importlinter import EPOCHS as epochs\n")
    assert load_task(f"{tmp_path}/mine.py:Mine").epochs == 17
    del sys.modules["importlinter"]


def test_a_split_that_differs_between_processes_is_refused():
    rows = TensorDataset(torch.zeros(50, 4), torch.zeros(50))
    driver, trial = (with_data(*torch.utils.data.random_split(rows, [40, 10])) for _ in range(2))
    with pytest.raises(BadInputError, match="inside `datasets`, where it is seeded"):
        trial.samples(index_of(driver), {}, "train", None)


def test_a_loss_is_not_passed_off_as_an_accuracy(tmp_path):
    class Unscored(DatasetTask):
        metric_name, loss, datasets, model = "accuracy", None, None, None

    with pytest.raises(BadInputError, match="has no `metric`"):
        Unscored().read_data(DataRequest(tmp_path))
