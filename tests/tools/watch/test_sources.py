"""Which `prepare` command a script's files and batches call for."""

from pathlib import Path

import pytest
from PIL import Image

from sweeper.tools.watch.inside import Inside, LoaderView
from sweeper.tools.watch.pace import Pace
from sweeper.tools.watch.sources import sources_of

PICTURES = (8, 3, 56, 56)
CLASSES = PICTURES, (8,)


def sources(folder, names, shapes, arguments=(), size=(400, 300), wait_s=9):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size).save(folder / name)
    pace = Pace(10, wait_s, 0, 10, 80, 10, 10, False)
    view = LoaderView(pace, 0, (), shapes, tuple(folder / name for name in names))
    return sources_of(Inside(view, None, False), arguments, folder)


@pytest.mark.parametrize(
    ("names", "shapes", "arguments", "task", "data"),
    [
        (["set/train/a/1.jpg", "set/train/b/1.jpg"], CLASSES, [], "image_classification", "set"),
        (["set/train/a/1.jpg"], CLASSES, [], "image_classification", "set"),
        (["set/a/1.jpg", "set/b/1.jpg"], CLASSES, ["."], "image_classification", "set"),
        (["set/fit/a/1.jpg"], CLASSES, ["--data=set"], "image_classification", "set"),
        (["train/a/1.jpg", "train/b/1.jpg"], CLASSES, [], "image_classification", "train"),
        (["train/a/1.jpg"], CLASSES, ["train"], "image_classification", "train"),
        (
            ["s/images/train2017/1.jpg"],
            (PICTURES, (8, 4), (8, 1), (8,)),
            [],
            "object_detection",
            "s",
        ),
        (["s/JPEGImages/1.jpg"], ((3, 56, 56), (3, 56, 56), (7, 4)), [], "object_detection", "s"),
        (["s/images/1.jpg", "s/masks/1.png"], (PICTURES, (8, 56, 56)), [], "segmentation", "s"),
    ],
)
def test_the_task_and_the_folder_with_all_splits(tmp_path, names, shapes, arguments, task, data):
    prepare = sources(tmp_path, names, shapes, arguments).prepare
    assert (prepare[1], Path(prepare[3])) == (task, tmp_path / data)


def test_a_copy_is_advised_only_for_large_files_that_are_waited_for(tmp_path):
    names = ["set/a/1.jpg", "set/b/1.jpg"]
    assert sources(tmp_path, names, CLASSES).prepare[-1] == "64"
    assert sources(tmp_path, names, CLASSES, size=(80, 80)).command is None
    assert sources(tmp_path, names, CLASSES, wait_s=0.1).command is None
    assert sources(tmp_path, names, ((8, 100), (8,))) is None
