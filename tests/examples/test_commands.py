"""The example scripts, each in a real sweep."""

import shutil
from pathlib import Path

import pytest

from tests.support.commands import assert_nothing_left, start, sweeper_json

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.slow


def swept(name, tmp_path, fresh_seeds):
    shutil.copytree(EXAMPLES / name, tmp_path / name)
    options = ["--trials", 2, "--epochs", 2, "--budget", "20m", "--out", "sweep"]
    sweep = start("run", f"{name}/sweep.yaml", *options, "--fresh-seeds", fresh_seeds, cwd=tmp_path)
    out, err = sweep.communicate()  # its budget ends it; each of its jobs imports torch afresh
    assert sweep.returncode == 0, out + err
    shown = sweeper_json("show", "sweep", cwd=tmp_path)
    assert_nothing_left()
    assert shown["front"]
    assert not {it["status"] for it in shown["trials"]} & {"crashed", "hung", "diverged"}
    baseline = next(it for it in shown["trials"] if it["number"] == shown["baseline"])
    assert (baseline["status"], baseline["epochs"]) == ("complete", 2)
    assert 0.33 < baseline["metric"] <= 1  # guessing gives 0.25
    assert baseline["epoch_time_s"] > 0
    return shown


def test_a_plain_script_is_swept_through_its_log(tmp_path):
    assert "sweeper" not in (EXAMPLES / "plain_script/train.py").read_text()
    assert len(swept("plain_script", tmp_path, fresh_seeds=1)["trials"]) >= 2


def test_a_lightning_script_is_swept_through_the_callback(tmp_path):
    assert len(swept("lightning", tmp_path, fresh_seeds=0)["trials"]) >= 2
