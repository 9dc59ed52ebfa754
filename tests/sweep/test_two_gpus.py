import json
import os

import pytest

from sweeper.state.events import EpochFinished, JobStarted, RunStarted
from tests.support.commands import REAL_RAY, TOY, TWO_GPUS, events_of, sets, sweeper_json


def on_two_gpus(folder):
    environment = TWO_GPUS["env"] | REAL_RAY | {"TOY_WITNESS": str(folder / "witness")}
    return TWO_GPUS | {"cwd": folder, "env": environment}


@pytest.mark.slow
def test_trials_run_side_by_side_on_different_gpus(tmp_path):
    result = sweeper_json(
        *("run", TOY, "--epochs", 30, "--out", "sweep", "--fresh-seeds", 0),
        *sets(width="[8,16]", sample_ms=8),
        **on_two_gpus(tmp_path),
    )
    folder = tmp_path / "sweep"
    jobs = events_of(folder, JobStarted)
    order = [epoch.job for epoch in events_of(folder, EpochFinished)]
    assert len(set(order)) == 2
    assert order not in (sorted(order), sorted(order, reverse=True)), "their epochs must interleave"

    # What each trial's own process saw, in the order in which its jobs ran.
    seen = [json.loads(line) for line in (tmp_path / "witness").read_text().splitlines()]
    places = []
    for trial in result["trials"]:
        kinds = [job.kind for job in jobs if job.trial == trial["number"]]
        own = [place for width, *place in seen if width == trial["knobs"]["width"]]
        places.append(own[kinds.index("train")])
        training = next(it.job for it in jobs if (it.trial, it.kind) == (trial["number"], "train"))
        usage = [it.usage for it in events_of(folder, EpochFinished) if it.job == training][-1]
        expected = {"5": (0.3, 150), "3": (0.9, None)}[places[-1][0]]
        assert (round(usage.gpu_utilization, 6), usage.gpu_power_w) == expected
    (first_gpu, first_cores), (second_gpu, second_cores) = places
    assert {first_gpu, second_gpu} == {"5", "3"}
    assert len(os.sched_getaffinity(0)) == 1 or not set(first_cores) & set(second_cores)
    hardware = events_of(folder, RunStarted)[0].hardware
    own = {gpu.visible_as: set(it) for gpu, it in zip(hardware.gpus, hardware.slots, strict=True)}
    assert all(set(cores) == own[gpu] for _, gpu, cores in seen)


@pytest.mark.slow
def test_ray_gives_a_wide_trial_both_gpus_and_each_rank_its_own_core(tmp_path):
    result = sweeper_json(
        *("run", TOY, "--epochs", 2, "--fresh-seeds", 0, *sets(gpus_per_trial=2, sample_ms=20)),
        **on_two_gpus(tmp_path),
    )
    assert result["trials"][0]["status"] == "complete"
    assert result["trials"][0]["gpu_utilization"] == pytest.approx((0.3 + 0.9) / 2)
    seen = [json.loads(line) for line in (tmp_path / "witness").read_text().splitlines()]
    assert {frozenset(gpus.split(",")) for _, gpus, _ in seen} == {frozenset("53")}
    assert len({tuple(cores) for *_, cores in seen}) == min(2, len(os.sched_getaffinity(0)))
