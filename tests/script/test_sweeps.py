"""Commands, through the command line."""

import json
import subprocess

import pytest

from sweeper.state.events import JobStarted
from tests.support.commands import PROGRAM, assert_nothing_left, events_of, sweeper, sweeper_json

PATTERN = r"Epoch (?P<epoch>\d+): error (?P<metric>[\d.]+)"


def sweep_file(folder, *arguments, **entries):
    command = [*PROGRAM, "--epochs", "{epochs}", *arguments]
    (folder / "fit.yaml").write_text(json.dumps({"command": command, **entries}))
    return "fit.yaml"


@pytest.mark.slow
def test_a_loss_from_a_log_is_minimised_and_the_pick_runs(tmp_path):
    file = sweep_file(
        tmp_path,
        *("--lr", "{optim.lr}", "--step-ms", "{ms}", "--style", "text", "--note", "{note}"),
        *("--out", "{trial_dir}"),
        results={"patterns": [PATTERN]},
        metric="error",
        goal="minimize",
        epochs=12,
        baseline={"optim.lr": 0.3, "ms": 10},
        knobs={"optim.lr": [0.001, 0.3, 0.9], "ms": [10, 60], "note": "a; rm x $(y) {z}"},
    )
    found = sweeper_json(
        "run", file, "--out", "sweep", "--within", 0, "--cpu-slots", 1, cwd=tmp_path
    )
    trials = {(it["knobs"]["optim.lr"], it["knobs"]["ms"]): it for it in found["trials"]}
    assert found["recommended"] == trials[0.9, 10]["number"]
    assert trials[0.3, 10]["metric"] == pytest.approx(0.7**24, abs=1e-6)
    assert (trials[0.001, 60]["status"], trials[0.001, 60]["epochs"] < 12) == ("stopped", True)
    assert trials[0.001, 60]["cause"] == "it could not reach the front"
    assert "probe" not in {it.kind for it in events_of(tmp_path / "sweep", JobStarted)}
    assert (found["demo_data"], found["goal"]) == (False, "minimize")

    pick = sweeper_json("recommend", "sweep", cwd=tmp_path)
    assert pick["command"][-3] == "a; rm x $(y) {z}"
    script = subprocess.run([tmp_path / "sweep/recommended.sh"], capture_output=True, check=True)
    assert script.stdout.count(b"Epoch") == 12
    assert sweeper_json("train", "sweep", "--as-trial", cwd=tmp_path)["metric"] == pick["metric"]
    assert (
        "--max-metric"
        in sweeper("recommend", "sweep", "--min-metric", 1, cwd=tmp_path, expect=2).stderr
    )

    (tmp_path / file).write_text((tmp_path / file).read_text().replace("error (", "accuracy ("))
    assert "how it is read" in sweeper("resume", "sweep", cwd=tmp_path, expect=2).stderr
    assert_nothing_left()


@pytest.mark.slow
def test_a_sweep_that_only_times_with_probes_and_speed_knobs(tmp_path):
    file = sweep_file(
        tmp_path,
        *(
            "--step-ms",
            "{ms}",
            "--style",
            "steps",
            "--steps",
            "50",
            "--fraction",
            "{data_fraction}",
        ),
        metric="none",
        speed_knobs=["ms"],
        baseline={"ms": 40},
        knobs={"ms": [2, 40]},
    )
    found = sweeper_json("run", file, "--out", "sweep", "--data-fraction", 0.5, cwd=tmp_path)
    assert found["trials"][found["recommended"]]["knobs"]["ms"] == 2
    assert {it["metric"] for it in found["trials"]} == {None}
    assert "Only speed was measured" in sweeper("show", "sweep", cwd=tmp_path).stdout


def test_a_command_is_confirmed_once_on_each_fresh_seed(tmp_path):
    file = sweep_file(tmp_path, "--note", "{seed}", "--lr", "{lr}", knobs={"lr": 0.5}, epochs=2)
    found = sweeper_json("run", file, "--out", "sweep", "--fresh-seeds", 2, cwd=tmp_path)
    assert found["trials"][0]["confirmed_metrics"] == [0.75, 0.75]
    jobs = events_of(tmp_path / "sweep", JobStarted)
    assert [job.seed for job in jobs if job.kind == "retrain"] == [1000]  # the first run counts
    trained = sweeper_json("train", "sweep", "--as-trial", cwd=tmp_path)
    assert (trained["metric"], trained["metric_by_seed"]) == (0.75, [0.75, 0.75])


def test_scale_takes_a_command(tmp_path):
    file = sweep_file(
        tmp_path,
        *("--note", "{gpus_per_trial} {batch_size}", "--style", "steps", "--step-ms", "5"),
        knobs={"batch_size": 8},
    )
    rows = sweeper_json("scale", file, "--ranks", "1,2", "--budget", "1s", cwd=tmp_path)["rows"]
    samples = [it["samples_per_s"] * it["epoch_time_s"] for it in rows]
    assert samples == pytest.approx([80, 160])


@pytest.mark.slow
def test_diagnose_watches_a_files_baseline_and_cleans_up(tmp_path):
    file = sweep_file(
        tmp_path,
        *("--steps", "{steps}", "--out", "seen"),
        knobs={"steps": [1, 2]},
        cleanup=["touch", "cleaned"],
    )
    (tmp_path / "seen").mkdir()
    found = sweeper_json("diagnose", file, "--set", "steps=99999", "--budget", "12s", cwd=tmp_path)
    assert "bottleneck" in found
    assert "99999" in json.loads((tmp_path / "seen/seen.json").read_text())["argv"]
    assert (tmp_path / "cleaned").exists()
