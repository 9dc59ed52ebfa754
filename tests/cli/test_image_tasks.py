"""The image tasks through the commands, with data options carried from each to the next."""

import csv
import json

import pytest
import yaml
from PIL import Image

from sweeper.training.registry import load_task
from tests.support.commands import (
    REAL_MLFLOW,
    assert_nothing_left,
    mlflow_runs,
    sets,
    sweeper,
    sweeper_json,
)


def demo_folder(name, folder):
    folder.mkdir()
    load_task(name).write_demo_data(folder)
    return folder


def test_inspect_takes_options_from_a_file_and_the_command_line(tmp_path):
    demo_folder("segmentation", tmp_path / "shapes")
    (tmp_path / "s.yaml").write_text(
        "task: segmentation\ndata: shapes\ndata_options:\n  void: frame\n"
    )
    found = sweeper_json(
        "inspect", "s.yaml", "--data-option", "class_map=disc:ground", cwd=tmp_path
    )
    assert (found["classes"], found["counted"], found["train"]) == (
        ["ground", "triangle"],
        "pixels",
        200,
    )
    assert found["contact_sheet"] == "results/shapes.contact-sheet.png"
    with Image.open(tmp_path / found["contact_sheet"]) as sheet:
        assert sheet.width == 1600
    for options, complaint in {
        ("--data-option", "viod=1"): "Did you mean 'void'",
        ("--data-option", "class_map=disc"): "write class_map as {from: to",
        ("-o", "shapes/val/masks/val000.png"): "never touched",
    }.items():
        assert complaint in sweeper("inspect", "s.yaml", *options, cwd=tmp_path, expect=2).stderr


def test_inspect_without_data_explains_each_data_option(tmp_path):
    shown = " ".join(sweeper("inspect", "object_detection", cwd=tmp_path).stdout.split())
    assert "unlabelled What an image without a label file is: skip, background" in shown
    assert all(it.help in shown for it in load_task("object_detection").data_options)


@pytest.mark.slow
def test_a_detection_sweep_ends_in_a_config_that_repeats_its_trial(tmp_path):
    data = demo_folder("object_detection", tmp_path / "shapes")
    space = sets(
        model="[anchor,grid]",
        mosaic_prob=0,
        workers=0,
        amp="off",
        **load_task("object_detection").quick_knobs,
    )
    options = (
        "--data",
        data,
        "--data-option",
        "classes=disc,frame",
        "--epochs",
        3,
        "--fresh-seeds",
        0,
    )
    shown = sweeper_json(
        "run", "object_detection", *options, *space, "--out", "sweep", cwd=tmp_path, env=REAL_MLFLOW
    )
    assert {it["knobs"]["model"] for it in shown["trials"] if it["metric"] is not None} == {
        "anchor",
        "grid",
    }
    pick = shown["trials"][shown["recommended"]]
    config = yaml.safe_load((tmp_path / "sweep/recommended.yaml").read_text())
    assert (config["data_options"], config["knobs"]["input_height"]) == (
        {"classes": ["disc", "frame"]},
        64,
    )
    assert "map50_95" in next(csv.reader((tmp_path / "sweep/trials.csv").read_text().splitlines()))
    runs = {run.data.tags["sweeper.trial"]: run for run in mlflow_runs(tmp_path / "mlflow.db")[2]}
    assert "map50_95" in runs[str(pick["number"])].data.metrics

    result = sweeper_json("train", "sweep", "--as-trial", "--out", "model", cwd=tmp_path)
    assert (result["metric"], result["other_metrics"]) == (pick["metric"], pick["other_metrics"])
    assert json.loads((tmp_path / "model/result.json").read_text())["classes"] == ["disc", "frame"]
    assert_nothing_left()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["image_classification", "object_detection", "segmentation"])
def test_each_can_be_diagnosed(tmp_path, name):
    knobs = sets(**load_task(name).quick_knobs, workers=1, cache="on")
    found = sweeper_json("diagnose", name, "--budget", "8s", *knobs, cwd=tmp_path)
    assert (found["failure"], found["demo_data"]) == (None, True)
    assert found["floor_epoch_time_s"] > 0 < found["val_time_s"]
    assert_nothing_left()
