"""Lists that people make themselves, and the files that come to lie beside them."""

import io
import json
import subprocess
import sys

import pytest
from PIL import Image

from sweeper.base.errors import BadInputError
from tests.support.image_sets import read, told, write
from tests.tasks.layouts.test_video_folders import CLASSES, each, make, summary
from tests.tasks.layouts.test_video_lists import assembly

ACTIONS, IMAGES = "action_recognition", "image_classification"
both_tasks = pytest.mark.parametrize(("task", "suffix"), [(ACTIONS, "mp4"), (IMAGES, "jpg")])


def listing(path, header, line, rows=slice(None)):
    write(path, "\n".join([header, *each(line)[rows]]))


def has_own_split(data):
    return summary(data) == (CLASSES, 6, 3, []) and "the data set's own" in told(data)


@both_tasks
@pytest.mark.parametrize(
    ("home", "header", "line"),
    [
        ("{s}", "path,label", "{s}/x{id}.SUFFIX,{c}"),
        ("{s}", "filename,label", "x{id}.SUFFIX,{c}"),
        ("{s}/{c}", "path,label", "/{s}/{c}/x{id}.SUFFIX,{c}"),
        ("all", "path,label,data set", "all/x{id}.SUFFIX,{c},{s}"),
    ],
)
def test_one_list_has_the_split_of_its_folders_or_of_any_column(
    tmp_path, task, suffix, home, header, line
):
    make(tmp_path, *each(f"{home}/x{{id}}.{suffix}"))
    listing(tmp_path / "labels.csv", header, line.replace("SUFFIX", suffix))
    assert has_own_split(read(task, tmp_path))


def test_classes_called_train_and_test_are_no_split(tmp_path):
    names = [f"{label}/{at}.jpg" for label in ("train", "test_tube") for at in range(4)]
    make(tmp_path, *names)
    write(tmp_path / "l.csv", "\n".join(["path,label", *(f"{it},{it[:-6]}" for it in names)]))
    assert summary(read(IMAGES, tmp_path)) == (["test_tube", "train"], 6, 2, [])


def test_a_list_that_passes_over_a_split_of_images_stops_the_run(tmp_path):
    make(tmp_path, *each("{s}/{c}/x{id}.jpg"))
    rows = [it for it in each("{s}/{c}/x{id}.jpg,{c}") if it.startswith("train")]
    write(tmp_path / "train.csv", "\n".join(["path,label", *rows]))
    with pytest.raises(BadInputError, match=r"no list names the val images.*layout=folders"):
        read(IMAGES, tmp_path)
    assert has_own_split(read(IMAGES, tmp_path, "layout=folders"))


def test_flat_validation_videos_with_a_csv_beside_class_folders(tmp_path):
    make(tmp_path, *(it for it in each("{s}/{c}/x{id}.mp4") if it.startswith("train")))
    make(tmp_path, *each("{s}/x{id}.mp4")[2::3])
    listing(tmp_path / "val.csv", "file,label", "x{id}.mp4,{c}", slice(2, None, 3))
    assert has_own_split(read(ACTIONS, tmp_path))


def test_a_video_list_in_a_wrapper_folder(tmp_path):
    make(tmp_path, *each("set/{s}/x{id}.mp4"))
    listing(tmp_path / "set/clips.csv", "path,label", "{s}/x{id}.mp4,{c}")
    assert has_own_split(read(ACTIONS, tmp_path))


def test_archives_unpacked_into_folders_of_their_names(tmp_path):
    make(tmp_path, *each("{s}_set/{s}_set/{c}/x{id}.mp4"))
    assert has_own_split(read(ACTIONS, tmp_path))


def test_arids_csv_lists(tmp_path):
    train = [it for at, it in enumerate(each("{id},{c}/{c}_{id}.mp4,{k}")) if at % 3 < 2]
    for split, rows in {"train": train, "validation": each("{id},{id}.mp4,{k}")[2::3]}.items():
        make(tmp_path / split.title(), *(row.split(",")[1] for row in rows))
        write(tmp_path / f"ARID1.1_t1_{split}_pub.csv", "\n".join(["VideoID,Video,ClassID", *rows]))
    assert has_own_split(read(ACTIONS, tmp_path))


@pytest.mark.parametrize("time", ["2021-01-01 10:00:0{k}", "00:00:0{k}:00"])
def test_dates_and_timecodes_beside_frame_numbers_are_passed_over(tmp_path, time):
    make(tmp_path, *each("r{n}.mp4"))
    header = "path,label,start_frame,end_frame,start_time,end_time"
    listing(tmp_path / "l.csv", header, f"r{{n}}.mp4,{{c}},{{k}},{{k1}},{time},{time}")
    assert [clip.source.first_frame for clip in read(ACTIONS, tmp_path).val] == [0, 1, 2]


def test_assembly101_says_that_its_groups_are_recordings(tmp_path):
    assembly(tmp_path, 30)
    (tmp_path / "validation.csv").unlink()
    assert "3 groups on one side. Groups come from the recording" in told(read(ACTIONS, tmp_path))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("runs/val_acc.txt", "0.5\n0.6"),
        ("runs/train.csv", "epoch,top1\n1,0.5"),
        ("k400_train_path.txt", "https://example.org/0.tar\nhttps://example.org/1.tar"),
        ("output/val.bbox.json", [{"image_id": 4, "bbox": [1, 1, 2, 2], "score": 0.5}]),
        ("labels.json", json.dumps([{"name": it, "id": len(it)} for it in CLASSES], indent=1)),
    ],
)
def test_results_links_and_class_names_do_not_stop_the_run(tmp_path, name, content):
    make(tmp_path, *each("{s}/{c}/x{id}.jpg"))
    write(tmp_path / name, content)
    assert has_own_split(read(IMAGES, tmp_path))


def test_a_list_of_one_picture_a_class_does_not_stop_the_run(tmp_path):
    make(tmp_path, *each("{s}/x{id}.png"), *each("Meta/m{k}.png"))
    listing(tmp_path / "labels.csv", "Path,Label", "{s}/x{id}.png,{c}")
    listing(tmp_path / "Meta.csv", "Path,ClassId,ShapeId", "Meta/m{k}.png,{k},1", slice(0, 9, 3))
    assert has_own_split(read(IMAGES, tmp_path))


def test_damaged_exif_prints_nothing(tmp_path):
    exif = b"Exif\0\0II*\0\x08\0\0\0\x05\0\x12\x01"
    Image.new("RGB", (8, 8)).save(content := io.BytesIO(), "JPEG", exif=exif)
    (tmp_path / "a.jpg").write_bytes(content.getvalue())
    # In a process of its own, since pytest resets the warnings' filters.
    code = "import pathlib, sweeper.data.media.image_file as m; m.open_image(pathlib.Path('a.jpg'))"
    ran = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    )
    assert ran.stderr == b""
