"""`sweeper scale`, on real ranks."""

import os
import subprocess
import sys

import pytest

from tests.support.commands import (
    ALL_REAL,
    PATIENCE_S,
    SUPPORT,
    TOY,
    assert_nothing_left,
    sets,
    start,
    sweeper,
    sweeper_json,
)

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a rank needs a core")
QUICK = ("--ranks", "1,2", "--budget", "2s")


@pytest.mark.slow
def test_scale_on_real_videos(tmp_path, real_data):
    knobs = sets(backbone="test_resnet", rgb_seq_length=2, input_size=32, batch_size=8, workers=0)
    found = sweeper_json(
        *("scale", "action_recognition", "--data", real_data / "action/weizmann", *QUICK, *knobs),
        *("--price", "1=2,2=3", "--epochs", 10),
        cwd=tmp_path,
    )
    one, two = found["rows"]
    assert (one["ranks"], one["speedup"], one["sync_fraction"]) == (1, 1, 0)
    assert two["speedup"] == pytest.approx(two["samples_per_s"] / one["samples_per_s"])
    assert two["efficiency"] == two["speedup"] / 2
    assert two["peak_ram_bytes"] > one["peak_ram_bytes"]
    assert two["global_batch_size"] == 16
    assert two["run_time_s"] > 10 * two["epoch_time_s"]
    assert two["run_price"] == pytest.approx(3 * two["run_time_s"] / 3600)
    assert (tmp_path / found["plot"]).exists()
    assert_nothing_left()


@pytest.mark.slow
def test_scale_warns_of_other_programs_on_its_cores(tmp_path):
    spin = [sys.executable, "-c", "while True: pass"]
    others = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    try:
        done = sweeper("scale", TOY, *QUICK, cwd=tmp_path)
    finally:
        for other in others:
            other.kill()
            other.wait()
    assert "Warning: Other programs kept" in done.stdout


@pytest.mark.slow
def test_scale_warns_of_a_count_that_would_exhaust_ram_and_needs_no_ray(tmp_path):
    for name in ("ray", "optuna", "mlflow"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    options = (*QUICK, *sets(ballast_mb=1000, sample_ms=3), "--max-ram", "2GiB")
    done = sweeper(
        "scale", TOY, *options, cwd=tmp_path, env=ALL_REAL | {"PYTHONPATH": str(tmp_path)}
    )
    assert "Warning: 2 CPU ranks are left out, as they would take about" in done.stdout
    assert "What stops the scaling is host RAM." in done.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("scale", TOY, "--ranks", "1,999"), "--ranks 999 cannot run"),
        (("scale", TOY, "--ranks", "0,1"), "at least 1"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_starts(tmp_path, arguments, complaint):
    assert complaint in sweeper(*arguments, cwd=tmp_path, expect=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("command", [("scale", "--ranks", "1,2"), ("diagnose",)])
def test_a_fault_in_the_users_model_is_bad_input_with_their_own_lines(tmp_path, command):
    process = start(*command, f"{SUPPORT}/dataset_tasks.py:Broken", cwd=tmp_path)
    _, told = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 2, told
    assert "(width=8), building the model failed" in told
    assert ['dataset_tasks.py"' in it for it in told.splitlines() if 'File "' in it] == [True]
    assert_nothing_left()
