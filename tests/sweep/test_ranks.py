"""Sweeps whose trials have several ranks."""

import os

import pytest

from tests.support.commands import (
    REAL_RAY,
    TOY,
    assert_nothing_left,
    sets,
    sweeper,
    sweeper_json,
)

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a rank needs a core")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("run", TOY, *sets(gpus_per_trial="[1,999]")), "gpus_per_trial=999 cannot run"),
        (("run", TOY, "--cpu-slots", 1, "--baseline", "gpus_per_trial=2"), "at most 1"),
        (("run", TOY, *sets(gpus_per_trial="[1,2]"), "--price", "1=3"), "no price for 2"),
        (("run", TOY, "--storage", "."), "Add --address"),
        (("run", TOY, "--address", "ray://127.0.0.1:10001"), "Ray Client is not supported"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_starts(tmp_path, arguments, complaint):
    assert complaint in sweeper(*arguments, cwd=tmp_path, expect=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_sweep_over_the_number_of_ranks_and_its_picks(tmp_path):
    knobs = sets(gpus_per_trial="[1,2]", lr_scaling="linear", lr=0.02, batch_size=4, sample_ms=6)
    options = ("--epochs", 3, "--fresh-seeds", 0, "--within", 1, "--cpu-slots", 2, "--out", "sweep")
    shown = sweeper_json("run", TOY, *knobs, *options, cwd=tmp_path, env=REAL_RAY)
    narrow, wide = shown["trials"]
    assert (narrow["status"], wide["status"]) == ("complete", "complete")
    assert (wide["global_batch_size"], wide["effective_lr"]) == (8, 0.04)
    assert wide["gpu_seconds"] == 2 * wide["epoch_time_s"]
    assert "Rank-seconds" in sweeper("show", "sweep", "--all", cwd=tmp_path).stdout

    for prices, cheapest in (("1=1,2=100", narrow), ("1=100,2=1", wide)):
        by_price = ("recommend", "sweep", "--by", "price", "--price", prices, "-o", "pick.yaml")
        assert sweeper_json(*by_price, cwd=tmp_path)["trial"] == cheapest["number"]
    assert "a global batch of 8" in (tmp_path / "pick.yaml").read_text()
    trained = sweeper_json("train", "pick.yaml", "--as-trial", cwd=tmp_path)
    assert (trained["metric"], trained["global_batch_size"]) == (wide["metric"], 8)
    assert_nothing_left()
