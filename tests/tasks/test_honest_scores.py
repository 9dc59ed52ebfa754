"""With default settings, no split leaks and no label is changed."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from sweeper.data.index import DataIndex
from sweeper.state.events import JobStarted
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data
from sweeper.workload.loop_runner import default_values
from tests.support.commands import (
    REAL_MLFLOW,
    events_of,
    finish,
    mlflow_runs,
    sets,
    start,
    sweeper_json,
    wait_for,
)
from tests.support.frame_sets import decoded
from tests.support.image_sets import picture, read, save, told
from tests.tasks.test_action_data import video


def sources(items):
    return {item.name.rpartition("_")[0] for item in items}


def test_clips_of_one_source_stay_together_even_if_a_class_has_only_one(tmp_path):
    for label, recordings in (("clap", 4), ("jump", 4), ("wave", 1)):
        for recording in range(recordings):
            for part in (1, 2):
                video(tmp_path / label / f"{label}_{recording}_{part}.mp4")
    data = read("action_recognition", tmp_path)
    assert len(data.val) == 4 and sources(data.val).isdisjoint(sources(data.train))
    by_part = read("action_recognition", tmp_path, r"group=_(\d)\.mp4")
    assert len({item.name[-5] for item in by_part.val}) == 1


def test_one_videos_frames_are_held_out_as_a_run(tmp_path):
    for label in ("day", "night"):
        for number in range(20):
            picture(tmp_path / label / f"frame_{number:06}.jpg")
    data = read("image_classification", tmp_path)
    held = [int(item.name[-10:-4]) for item in data.val if item.label == "day"]
    assert held == list(range(held[0], held[0] + 5))


@pytest.fixture
def with_copies(tmp_path):
    for label in ("cat", "dog"):
        for name in "abcd":
            picture(tmp_path / "train" / label / f"{name}.png")
        picture(tmp_path / "val" / label / "own.png")
        shutil.copy(tmp_path / "train" / label / "a.png", tmp_path / "val" / label / "copy.png")
    return tmp_path


def test_copies_of_training_files_are_not_scored(with_copies):
    data = read("image_classification", with_copies)
    assert [item.name for item in data.val] == ["val/cat/own.png", "val/dog/own.png"]
    for item in data.val:
        item.image.path.unlink()
    data = read("image_classification", with_copies)
    assert (len(data.train), len(data.val)) == (6, 2) and "all copies" in told(data)


def test_a_sweep_that_has_begun_keeps_its_split(with_copies):
    def again(path, manifest):
        return read_data(load_task("image_classification"), path, 0, print, None, manifest)

    data = read("image_classification", with_copies)
    with_all = dict.fromkeys([*data.manifest(), *data.skipped], ("val",))
    assert len(again(with_copies, with_all).val) == 4
    made = read("image_classification", with_copies / "train")
    swapped = replace(made, train=made.val, val=made.train)
    assert again(with_copies / "train", swapped.manifest()).fingerprint() == swapped.fingerprint()


@pytest.mark.parametrize(
    ("task", "classes", "chance"),
    [
        ("action_recognition", ["0", "1"], 0),
        ("image_classification", ["0", "1"], 0),
        ("object_detection", ["car", "traffic light"], 0.5),
        ("object_detection", ["turnLeft", "stop"], 0),
        ("segmentation", ["background", "kidney_R"], 0),
    ],
)
def test_nothing_is_mirrored_unasked_if_that_could_change_its_class(task, classes, chance):
    data = DataIndex("", [None], [], all_classes=classes)
    assert default_values(load_task(task), data)["horizontal_flip_prob"] == chance


@pytest.mark.parametrize("is_as_stored", [True, False])
def test_a_half_turn_by_exif_follows_the_mask(tmp_path, is_as_stored):
    exif, rng = Image.Exif(), np.random.default_rng(0)
    exif[0x0112] = 3
    for name in "abcdefgh":
        mask = np.zeros((24, 48), np.uint8)
        mask[2:12, 4:20] = 1
        pixels = rng.integers(40, size=(24, 48, 3), dtype=np.uint8) + 200 * mask[..., None]
        save(tmp_path / "images" / f"{name}.jpg", pixels, exif=exif)
        save(tmp_path / "masks" / f"{name}.png", mask if is_as_stored else mask[::-1, ::-1])
    item = read("segmentation", tmp_path).train[0]
    image, mask = (decoded(source, [0], (48, 24))[0, ..., 0] for source in (item.image, item.mask))
    assert np.array_equal(image > 128, mask == 1)


@pytest.mark.parametrize(("suffix", "white"), [(".png", 4095), (".bmp", 255)])
def test_deep_frames_keep_their_brightness_and_like_edges_make_no_copies(tmp_path, suffix, white):
    for number in range(8):
        frame = np.full((32, 32), white, np.uint16 if white > 255 else np.uint8)
        frame[16, number] = 0
        for at in range(2):
            save(tmp_path / "ab"[number % 2] / "pqrstuvw"[number] / f"{at}{suffix}", frame)
    data = read("action_recognition", tmp_path)
    assert "8 groups" in told(data)
    assert decoded(data.train[0].source, [0], (32, 32))[0, 0, 0, 0] == 255


@pytest.mark.parametrize("stem", ["{label}_{number:03}", "IMG_{number:03}"])
def test_numbers_that_only_count_clips_make_no_groups(tmp_path, stem):
    for label in ("walk", "run"):
        for name in (*(stem.format(label=label, number=it) for it in range(7)), f"odd {label}"):
            video(tmp_path / label / f"{name}.mp4")
    assert len(read("action_recognition", tmp_path).val) == 4


@pytest.mark.slow
def test_a_sweep_tells_of_bad_data_a_busy_machine_and_a_cache_it_cannot_write(
    with_copies, tmp_path_factory
):
    (work := tmp_path_factory.mktemp("work")).joinpath("a file").touch()
    knobs = sets(backbone="test_resnet", pretrained="false", input_size=32, workers=0)
    options = "--data", with_copies, "--out", "sweep", "--trials", 2, "--epochs", 1, *knobs
    env = REAL_MLFLOW | {"XDG_CACHE_HOME": str(work / "a file")}
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: 0"]))
            stack.callback(busy.kill)
        run = start("run", "image_classification", *options, "--fresh-seeds", 0, cwd=work, env=env)
        wait_for(lambda: events_of(work / "sweep", JobStarted), "the first job")
    ran = finish(run)
    said = " ".join((ran.stdout + ran.stderr).split())
    assert "Other programs kept" in said
    shown = sweeper_json("show", "sweep", cwd=work)
    assert not any(trial["knobs"]["cache"] for trial in shown["trials"])
    description = mlflow_runs(work / "mlflow.db")[1][0].data.tags["mlflow.note.content"]
    for text in (said, str(shown), (work / "sweep/report.html").read_text(), description):
        assert "a copy of a training image" in text
        assert "cannot be written to" in text
