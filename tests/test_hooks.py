"""`report` and `timed`, on a clock that the test moves."""

import json
import math
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from sweeper import hooks
from sweeper.hooks import report, timed
from tests.support.async_gpu import AsyncGpu, Costs


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(hooks, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(hooks._Pass, "_first_step_at", None)
    monkeypatch.setattr(hooks._Pass, "_printed_at", -math.inf)
    return clock


@pytest.fixture
def printed(capfd):
    def read():
        lines = capfd.readouterr().out.splitlines()
        return [json.loads(it[9:]) for it in lines if it.startswith("sweeper: ")]

    return read


def batches(clock, count, each_s):
    for index in range(count):
        clock.now += each_s
        yield index


def test_training_wait_and_validation_are_timed_apart_and_reported_once(clock, printed):
    for index in timed(batches(clock, 4, each_s=1)):
        clock.now += 2
        if index == 1:
            assert list(timed(batches(clock, 2, each_s=5), validation=True)) == [0, 1]
    clock.now += 100
    report(1, 0.5)
    report(2)
    *steps, first, second = printed()
    assert steps == [{"step": it, "data_wait_s": it} for it in (1, 2, 3, 4)]
    assert first == {
        "epoch": 1,
        "metric": 0.5,
        "epoch_time_s": 12,
        "data_wait_s": 4,
        "val_time_s": 10,
    }
    assert second == {"epoch": 2}


def test_a_pass_that_is_left_early_ends_there_and_a_given_figure_wins(clock, printed):
    for index in timed(batches(clock, 9, each_s=1)):
        if index == 2:
            break
    clock.now += 100
    report(1, data_wait_s=0.5)
    assert printed()[-1] == {"epoch": 1, "epoch_time_s": 3, "data_wait_s": 0.5}


def test_step_lines_thin_out(clock, printed):
    for _ in timed(batches(clock, 100_000, each_s=0.01)):
        pass
    report(1)
    steps = [it["step"] for it in printed()[:-1]]
    assert len(steps) < 200
    assert sum(it <= 100 for it in steps) >= 9


def test_a_real_loader_keeps_its_face(clock, printed):
    loader = timed(DataLoader(range(10), batch_size=4))
    assert (len(loader), loader.batch_size, len(loader.dataset)) == (3, 4, 10)
    for _ in range(2):
        assert torch.cat(list(loader)).tolist() == list(range(10))
    report(1)
    lines = printed()
    assert (lines[0]["steps"], lines[-1]["samples"]) == (3, 10)


def test_tensors_and_numpy_scalars_are_numbers(printed):
    loss = torch.tensor([math.nan], requires_grad=True)
    report(np.int64(3), torch.tensor(0.25), loss=loss, top5=np.float32(0.5), skipped=None)
    (line,) = printed()
    assert math.isnan(line.pop("loss"))
    assert line == {"epoch": 3, "metric": 0.25, "top5": 0.5}


@pytest.mark.parametrize("value", ["0.5", [1], torch.ones(2), np.ones(2), 1j])
def test_what_is_no_number_is_refused_by_name(value):
    with pytest.raises(TypeError, match="top5 must be a single number"):
        report(1, top5=value)


def test_a_metric_in_place_of_the_epoch_is_refused():
    with pytest.raises(ValueError, match="whole number"):
        report(0.71)


@pytest.mark.parametrize(
    ("variables", "lines"),
    [({"RANK": "1"}, 0), ({"RANK": "4", "LOCAL_RANK": "0"}, 0), ({"RANK": "0"}, 2)],
)
def test_only_the_first_rank_prints(clock, printed, monkeypatch, variables, lines):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    list(timed([1]))
    report(1)
    assert len(printed()) == lines


def test_a_copy_runs_alone_and_starts_its_own_line(tmp_path):
    shutil.copy(hooks.__file__, tmp_path / "copied.py")
    code = "from copied import report; print('50%|##', end=''); report(1, 0.5); print('bar')"
    out = subprocess.check_output([sys.executable, "-ESc", code], cwd=tmp_path, text=True)
    assert out.splitlines() == ["50%|##", 'sweeper: {"epoch": 1, "metric": 0.5}', "bar"]


@pytest.mark.parametrize("fetch_s", [0.005, 0.017, 0.06])
def test_on_a_gpu_the_wait_is_the_time_that_it_stood_idle(monkeypatch, printed, fetch_s):
    gpu = AsyncGpu(monkeypatch, Costs(sample_s=0, step_s=0.02, first_step_s=0))
    gpu.show_to_scripts()
    truth = gpu.watch(lambda: [gpu.launch_step(1, 1) for _ in timed(batches(gpu, 200, fetch_s))])
    report(1)
    epoch = printed()[-1]
    assert gpu.waits <= 1
    assert epoch["epoch_time_s"] == pytest.approx(truth.total_s)
    assert epoch["data_wait_s"] / truth.total_s == pytest.approx(truth.idle_share, abs=0.01)
