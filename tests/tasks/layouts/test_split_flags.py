"""Lists whose split is a column of truths, such as fastai's `is_valid`."""

import pytest

from sweeper.base.errors import BadInputError
from tests.support.image_sets import read, told, write
from tests.tasks.layouts.test_video_folders import make

IMAGES = "image_classification"
SPLITS = ("train", "train", "train", "val", "test")
IN_ONE = dict.fromkeys(SPLITS, "all")
IN_THEIR_OWN = {split: split for split in SPLITS}
lists = pytest.mark.parametrize(
    ("task", "suffix", "header"),
    [
        ("action_recognition", "mp4", "path,label"),
        (IMAGES, "jpg", "path,label"),
        (IMAGES, "jpg", "name,label"),  # fastai's own, which is read as a Kaggle list
    ],
)


def flagged_set(root, header, cells, homes=IN_ONE, suffix="jpg"):
    """Two classes, whose files are named for their true split. `cells` and `homes` are by split."""
    rows = {
        f"{homes[split]}/{label}{at}-{split[:2]}.{suffix}": f"{label},{cells[split]}"
        for label in ("clap", "jump")
        for at, split in enumerate(SPLITS)
        if split in cells
    }
    make(root, *rows)
    write(root / "labels.csv", "\n".join([header, *map(",".join, rows.items())]))


def is_split_as_named(data):
    ends = [[item.name.partition("-")[2][:2] for item in items] for items in (data.train, data.val)]
    return ends == [["tr"] * 6, ["va"] * 2]


@lists
@pytest.mark.parametrize(
    ("flags", "cells"),
    [
        ("is_valid", {"train": "False", "val": "True"}),
        ("Is Valid", {"train": "FALSE", "val": "TRUE"}),
        ("isValid", {"train": "0.0", "val": "1.0"}),
        ("is_val", {"train": "", "val": "x"}),
        ("is_training_image", {"train": "1", "val": "0"}),
        ("is_test", {"train": "no", "val": "yes"}),
        ("is_train,is_valid", {"train": "1,0", "val": "0,1", "test": "0,0"}),
        ("is_train,is_valid", {"train": "1,0", "val": "1,1", "test": "0,0"}),
        ("is_test,is_valid", {"train": "0,0", "val": "0,1", "test": "1,0"}),
    ],
)
def test_a_flag_is_the_split(tmp_path, task, suffix, header, flags, cells):
    flagged_set(tmp_path, f"{header},{flags}", cells, suffix=suffix)
    data = read(task, tmp_path)
    assert is_split_as_named(data)
    assert "not used" not in told(data)


@lists
@pytest.mark.parametrize(
    ("flag", "truths", "homes"),
    [
        ("is_test", "001", IN_THEIR_OWN),
        ("is_train", "100", IN_THEIR_OWN),
        ("is_valid", "010", IN_THEIR_OWN),
        ("is_valid", "010", IN_THEIR_OWN | {"val": "train"}),
    ],
)
def test_a_flag_only_adds_to_the_folders(tmp_path, task, suffix, header, flag, truths, homes):
    cells = dict(zip(IN_THEIR_OWN, truths, strict=True))
    flagged_set(tmp_path, f"{header},{flag}", cells, homes, suffix)
    assert is_split_as_named(read(task, tmp_path))


@lists
def test_a_flag_against_the_folders_needs_the_users_word(tmp_path, task, suffix, header):
    cells, swapped = {"train": "0", "val": "1"}, {"train": "val", "val": "train"}
    flagged_set(tmp_path, f"{header},is_valid", cells, swapped, suffix)
    with pytest.raises(BadInputError, match=r"by its folder or list.*columns=split:is_valid"):
        read(task, tmp_path)
    assert is_split_as_named(read(task, tmp_path, "columns=split:is_valid"))


@pytest.mark.parametrize(("cell", "said"), [("", "empty"), ("#N/A", "'#N/A'")])
def test_an_unclear_flag_does_not_undo_the_split(tmp_path, cell, said):
    flagged_set(tmp_path, "path,label,is_valid", {"train": cell, "val": "1", "test": "0"})
    with pytest.raises(BadInputError, match=f"line 2: `is_valid` is {said}"):
        read(IMAGES, tmp_path)


def test_a_row_that_every_flag_denies_is_refused(tmp_path):
    cells = {"train": "1,0,0", "val": "0,1,0", "test": "0,0,1"}
    flagged_set(tmp_path, "path,label,is_train,is_val,is_test", cells)
    file = tmp_path / "labels.csv"
    file.write_text(file.read_text().replace("1,0,0", "0,0,0", 1))
    with pytest.raises(BadInputError, match="line 2: its flags put it in no split"):
        read(IMAGES, tmp_path)


def test_is_valid_on_most_rows_is_no_split(tmp_path):
    flagged_set(tmp_path, "path,label,is_valid", {"train": "True", "val": "False"})
    said = told(read(IMAGES, tmp_path))
    assert "columns not used: is_valid" in said and "The split was made" in said
