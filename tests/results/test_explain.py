"""`sweeper explain`, and the report of a sweep that is still running."""

import re
import shutil
import signal

import pytest

from sweeper.store.folder import SweepFolder
from tests.support.commands import (
    EXAMPLE,
    REAL_MLFLOW,
    TOY,
    assert_nothing_left,
    finish,
    mlflow_runs,
    sets,
    start,
    sweeper,
    sweeper_json,
    wait_for,
)


def test_the_text_and_the_json_say_the_same_of_a_stored_sweep(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "results" / "example")
    asked = ("explain", "--knob", "rgb_seq_length", "--values", "32,8")
    (effect,) = sweeper_json(*asked, cwd=tmp_path)["effects"]
    assert [row["value"] for row in effect["rows"]] == [3, 8, 16, 32]
    assert effect["summary"].startswith("From 32 to 8, an epoch is ")
    assert effect["summary"] in " ".join(sweeper(*asked, cwd=tmp_path).stdout.split())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [(["--measure"], "--measure needs --knob"), (["--budget", "1h"], "need --measure")],
)
def test_options_that_would_do_nothing_are_refused(tmp_path, options, complaint):
    assert complaint in sweeper("explain", EXAMPLE, *options, cwd=tmp_path, expect=2).stderr


@pytest.mark.slow
def test_an_ablation_settles_what_one_trial_could_not(tmp_path):
    options = ("--trials", 1, "--epochs", 2, "--fresh-seeds", 2, "--baseline", "sample_ms=1")
    sweeper("run", TOY, *options, *sets(sample_ms="[1,8]"), "--out", "s", cwd=tmp_path)
    asked = ("explain", "s", "--knob", "sample_ms", "--values", "8,1")
    assert sweeper_json(*asked, cwd=tmp_path)["effects"][0]["change"]["speedup_basis"] == "too_few"

    measured = sweeper_json(*asked, "--measure", cwd=tmp_path, env=REAL_MLFLOW)
    change = measured["effects"][0]["change"]
    assert (change["speedup_basis"], change["metric_gain_basis"]) == ("measured", "measured")
    assert change["metric_gain"] == 0  # waiting for a sample changes no weight
    shown = sweeper_json("show", "s", cwd=tmp_path)
    assert (shown["state"], shown["ended_by"]) == ("finished", "trials")
    assert [len(it["confirmed_metrics"]) for it in shown["trials"]] == [2, 2]
    assert "From 1 to 8, an epoch is" in (tmp_path / "s" / "report.html").read_text()
    assert len(mlflow_runs(tmp_path / "mlflow.db")[2]) == 2
    assert_nothing_left()


@pytest.mark.slow
def test_the_report_is_in_the_folder_and_in_mlflow_while_the_sweep_runs(tmp_path):
    folder = SweepFolder(tmp_path / "s")

    def shows_a_pick():
        pages = [*folder.path.glob("report.html"), *tmp_path.glob("mlflow-artifacts/**/*.html")]
        return [("is the pick so far" in it.read_text()) for it in pages] == [True, True]

    space = sets(dropout="{low: 0, high: 0.5}", sample_ms=5)
    process = start("run", TOY, *space, "--epochs", 2, "--out", "s", cwd=tmp_path, env=REAL_MLFLOW)
    try:
        wait_for(shows_a_pick, "a report with a pick")
        assert folder.is_running
    finally:
        process.send_signal(signal.SIGINT)
        finish(process, expect=130)
    assert re.search(r"<b>Trial \d+.* is the pick", folder.report.read_text())
    assert_nothing_left()
