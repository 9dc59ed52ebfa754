"""Real DistributedDataParallel, on gloo."""

import itertools

import pytest
import torch

from sweeper.config.options import Limits
from sweeper.data.index import DataRequest
from sweeper.state.events import JobTimed
from sweeper.state.profile import Throughput
from sweeper.training.registry import load_task
from sweeper.workload.data import save_for_jobs
from tests.support.commands import VARIANTS

TWO = {"gpus_per_trial": 2}


@pytest.fixture
def train(run, tmp_path):
    numbers = itertools.count()

    def train(knobs, **fields):
        path = tmp_path / f"weights-{next(numbers)}.pt"
        fields = {"checkpoint": path.with_suffix(".checkpoint"), "save_weights_to": path} | fields
        *epochs, ended = run({"dropout": 0.0, "lr": 0.05} | knobs, **fields)
        assert (ended.outcome, ended.cause) == ("done", "")
        weights = torch.cat([it.flatten() for it in torch.load(path).values()])
        return weights, [it.epoch for it in epochs]

    return train


# Of 64 samples, the last step has 16, 4, 10, 2 and 4: too few for some of the ranks.
@pytest.mark.parametrize(("ranks", "batch_size"), [(2, 8), (2, 5), (2, 9), (2, 31), (3, 5), (2, 1)])
def test_ranks_train_as_one_process_with_all_their_batch(train, ranks, batch_size, tmp_path):
    scored = {"wants_score": True, "score_index": tmp_path / "data.pickle"}
    alone, curve = train({"batch_size": ranks * batch_size, "optimizer": "sgd"}, **scored)
    knobs = {"batch_size": batch_size, "optimizer": "sgd", "gpus_per_trial": ranks, "workers": 1}
    together, their_curve = train(knobs, **scored)
    torch.testing.assert_close(together, alone, atol=1e-5, rtol=1e-5)
    assert [it.metric for it in their_curve] == [it.metric for it in curve]
    assert [it.train_loss for it in their_curve] == pytest.approx(
        [it.train_loss for it in curve], rel=1e-4
    )
    assert their_curve[-1].score == curve[-1].score


def test_the_learning_rate_is_scaled_only_when_asked(train):
    doubled, _ = train({"batch_size": 16, "lr": 0.1})
    torch.testing.assert_close(train(TWO | {"lr_scaling": "linear"})[0], doubled, atol=1e-4, rtol=0)
    assert not torch.allclose(train(TWO)[0], doubled, atol=1e-2)


@pytest.mark.parametrize("task", ["PlainMetricTask", "MergingMetricTask"])
def test_each_validation_sample_counts_once(train, task):
    _, curve = train({"gpus_per_trial": 3, "batch_size": 5}, task=f"{VARIANTS}:{task}", epochs=1)
    assert curve[0].other_metrics == {"seen": 32}


def test_batch_norm_a_short_last_step_and_an_unused_layer(train):
    _, curve = train(TWO | {"batch_size": 31}, task=f"{VARIANTS}:NormedTask", epochs=8)
    assert curve[-1].metric > 0.7


def test_a_paused_team_goes_on_exactly(train, run, tmp_path):
    knobs, checkpoint = TWO | {"dropout": 0.5, "lr": 0.05}, tmp_path / "paused.pt"
    run(knobs, checkpoint=checkpoint, last_epoch=1)
    resumed, epochs = train(knobs, checkpoint=checkpoint, epochs_recorded=1)
    assert [it.number for it in epochs] == [2, 3]
    assert torch.equal(resumed, train(knobs)[0])


@pytest.mark.parametrize(
    ("fault", "outcome", "cause"),
    [
        ("killed", "crashed", "rank 1 was killed by SIGKILL"),
        ("segfault", "crashed", "rank 1 was killed by SIGSEGV"),
        ("raise", "crashed", "ValueError: the toy <b>broke</b> (rank 1)"),
        ("gpu_oom", "gpu_oom", "Tried to allocate 2.00 GiB (rank 1)"),
        ("nan", "diverged", "the loss became nan in epoch 2"),
        ("hog", "host_oom", "over --max-ram 1.5GiB"),
        ("hang", "hung", "no progress"),
    ],
)
def test_one_failing_rank_ends_the_job_with_its_own_cause(run, tmp_path, fault, outcome, cause):
    limits = Limits(max_ram_bytes=3 * 2**29, stall_timeout_s=3 if fault == "hang" else None)
    _, ended = run(TWO | {"fault": fault, "fault_rank": 1}, limits=limits)
    assert (ended.outcome, ended.may_be_transient) == (outcome, fault == "killed")
    assert cause in ended.cause
    assert fault != "hang" or "in fail" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_log_on_a_full_disk_does_not_turn_the_ending_into_a_crash(run, ranks):
    assert run({"gpus_per_trial": ranks}, log="/dev/full")[-1].outcome == "disk_full"


@pytest.mark.parametrize("kind", ["probe", "timing", "throughput"])
def test_ranks_stop_timing_at_the_same_step(run, kind):
    knobs = TWO | {"sample_ms": 20.0, "batch_size": 2, "workers": 1}
    found, ended = run(knobs, kind=kind, measure_s=0.2, is_whole_pass=kind == "timing")
    assert ended.outcome == "done"
    assert isinstance(found, Throughput if kind == "throughput" else JobTimed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["action_recognition", "image_classification", "object_detection", "segmentation"]
)
def test_every_task_scores_the_same_on_two_ranks_from_one_cache(run, tmp_path, name):
    """Validation alone can be compared, as batch norm sees other batches in training."""
    from sweeper.training.loop import Trainer
    from sweeper.workload.loop_runner import default_values

    task, folder = load_task(name), tmp_path / "data"
    folder.mkdir()
    task.write_demo_data(folder)
    data = task.read_data(DataRequest(folder))
    knobs = task.canonicalise(data, default_values(task, data) | task.quick_knobs | {"cache": True})
    fields = {"task": name, "data_index": save_for_jobs(data, tmp_path, name), "epochs": 2}
    *_, last, ended = run(knobs | TWO, save_weights_to=tmp_path / "weights.pt", **fields)
    assert (ended.outcome, last.epoch.split.load.miss_share) == ("done", 0)

    alone = Trainer(task, data, knobs, epochs=2, seed=0)
    alone.model.load_state_dict(torch.load(tmp_path / "weights.pt"))
    score = alone.validate()
    assert last.epoch.metric == pytest.approx(score.metric, abs=1e-3)
    assert last.epoch.other_metrics == pytest.approx(score.other_metrics, abs=1e-3)
