"""A user's metric, in each of its forms, on two ranks."""

import pytest

from sweeper.training.custom.dataset_task import own_data
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data, save_for_jobs
from tests.support.commands import SUPPORT


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ByLoss", "BySample", "ByWhole", "ByCollection"])
def test_two_ranks_score_as_one(run, tmp_path, name):
    if name == "ByCollection":
        pytest.importorskip("torchmetrics")
    task = load_task(reference := f"{SUPPORT}/dataset_tasks.py:{name}")
    index = save_for_jobs(read_data(task, own_data(task), 0, lambda *_: None), tmp_path, "own")

    def score(ranks):
        knobs = {"width": 8, "lr": 1e-12, "gpus_per_trial": ranks}  # the weights stay as they are
        fields = {"task": reference, "data_index": index, "checkpoint": tmp_path / f"{ranks}.pt"}
        finished, ended = run(knobs, epochs=1, **fields)
        assert (ended.outcome, ended.cause) == ("done", "")
        return {"metric": finished.epoch.metric, **finished.epoch.other_metrics}

    assert score(2) == pytest.approx(score(1), rel=1e-4)
