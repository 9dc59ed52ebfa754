"""Detection's layouts: CVAT, DOTA, CSV lists, and two formats in one folder."""

from dataclasses import replace

import numpy as np
import pytest
from sweeper_tasks.annotations import cvat

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOptions
from sweeper.data.index import DataRequest
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import data_file
from sweeper.training.registry import load_task
from tests.support.image_sets import BOX, SHARES, coco, picture, told, voc, write
from tests.tasks.test_detection_data import (
    NAMES,
    STEMS,
    assert_read_rightly,
    lay_out,
    prepare,
    read,
)

CORNERS = 'xtl="4" ytl="2" xbr="20" ybr="10"'
SHAPES = {
    "box": f'<box label="{{}}" {CORNERS}><attribute name="a">b</attribute></box>',
    "rotated": '<box label="{}" xtl="8" ytl="-2" xbr="16" ybr="14" rotation="90.00"/>',
    "polygon": '<polygon label="{}" points="4,2;20,6;12.0,10"/>',
    "ellipse": '<ellipse label="{}" cx="12" cy="6" rx="4" ry="8" rotation="270"/>',
    "mask": '<mask label="{}" rle="0, 20, 88, 20" left="4" top="2" width="16" height="8"/>',
}
LABELS = (
    "<labels><label><name>cat</name></label><label><name>dog</name><type>any</type></label>"
    "<label><name>night</name><type>tag</type></label></labels>"
)
SIZE = "<original_size><width>40</width><height>20</height></original_size>"
DIAMOND = "4 6 12 2.0 20 6 12 10"


def each_image():
    return [(split, stem, NAMES[at % 2]) for split in STEMS for at, stem in enumerate(STEMS[split])]


def cvat_file(meta, parts):
    return f"<annotations><version>1.1</version><meta>{meta}</meta>{''.join(parts)}</annotations>"


def cvat_project(root, shape=SHAPES["box"], home="images/{split}"):
    images = []
    for split, stem, name in each_image():
        subset = {"train": "Train", "val": "Validation"}[split]
        picture(root / home.format(split=subset) / f"{stem}.jpg")
        images.append(
            f'<image name="{stem}.jpg" subset="{subset}" width="40" height="20">'
            f'{shape.format(name)}<tag label="night"/></image>'
        )
    write(root / "annotations.xml", cvat_file(f"<project>{LABELS}</project>", images))
    return root


def track(name, frames, outside=None, more=""):
    boxes = [f'<box frame="{it}" outside="{int(it == outside)}" {CORNERS}/>' for it in frames]
    return f'<track label="{name}" {more}>{"".join(boxes)}</track>'


def cvat_video(root, tracks, frames, span):
    for frame in frames:
        picture(root / f"images/frame_{frame:06d}.PNG")
    write(root / "annotations.xml", cvat_file(f"<task>{span}{LABELS}{SIZE}</task>", tracks))
    return root


def classes_by_frame(data):
    items = (*data.train, *data.val)
    return {int(it.name[-10:-4]): sorted(it.class_counts(data.classes)) for it in items}


def assert_read_and_prepared(root):
    assert_read_rightly(read(root))
    assert_read_rightly(copy := prepare(root, root.parent / "small", 10))
    assert copy.val[0].image.size == (20, 10)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_cvat_shape_gives_its_upright_box(tmp_path, shape):
    assert_read_and_prepared(cvat_project(tmp_path / "data", SHAPES[shape]))


def test_a_bare_cvat_file_is_split_and_may_be_named(tmp_path):
    images = []
    for at in range(12):
        picture(tmp_path / f"images/p{at}x.jpg")
        shape = SHAPES["box"].format(("reed", "fern", "moss")[at % 3])
        images.append(f'<image name="p{at}x.jpg">{shape}<points label="eye" points="1,1"/></image>')
    write(tmp_path / "annotations.xml", cvat_file("", images))
    for data in (read(tmp_path), read(tmp_path / "annotations.xml")):
        assert (data.classes, len(data.train), len(data.val)) == (["fern", "moss", "reed"], 9, 3)
        assert data.problems == ["12 shapes without an area, not read: points of eye"]


def test_cvat_outlines_are_in_drawing_order_and_masks_as_cocos(tmp_path):
    mask = '<mask label="dog" z_order="1" rle="1, 3" left="1" top="0" width="2" height="2"/>'
    image = f'<image name="a" width="3" height="3">{mask}{SHAPES["polygon"].format("cat")}</image>'
    write(path := tmp_path / "annotations.xml", cvat_file("", [image]))
    ((_, labels),) = cvat.read_all([data_file(path)], Notes("image"), with_outlines=True)[0].images
    assert labels.names == ["cat", "dog"]
    runs = {"size": [3, 3], "counts": [4, 1, 1, 2, 1]}
    assert labels.outlines == {0: [[4, 2, 20, 6, 12, 10]], 1: runs}


def test_cvat_tracks_label_every_frame_until_they_are_outside(tmp_path):
    span = "<start_frame>10</start_frame><stop_frame>31</stop_frame>"
    span += "<frame_filter>step=3</frame_filter>"
    tracks = track("cat", range(10, 29, 3), outside=28), track("dog", (13, 19, 22), outside=22)
    root = cvat_video(tmp_path / "data", tracks, range(10, 32, 3), span)
    expected = {10: ["cat"], 13: [*NAMES], 19: [*NAMES], 22: ["cat"], 25: ["cat"], 28: [], 31: []}
    assert classes_by_frame(data := read(root)) == expected
    assert list(data.skipped) == ["images/frame_000016.PNG"]  # where the dog is, is not written
    assert classes_by_frame(prepare(root, tmp_path / "small", 10)) == expected


def test_a_cvat_project_numbers_frames_on_through_a_subsets_videos(tmp_path):
    tasks = "".join(
        f"<task><subset>{it}</subset><stop_frame>1</stop_frame>{SIZE}</task>"
        for it in ("Train", "Train", "Test")
    )
    tracks = []
    for subset, count in (("Train", 4), ("Test", 2)):
        for frame in range(count):
            picture(tmp_path / f"data/images/{subset}/frame_{frame:06d}.PNG")
            shown = frame, frame + 1
            tracks.append(track(NAMES[frame % 2], shown, frame + 1, f'subset="{subset}"'))
    meta = f"<project><tasks>{tasks}</tasks>{LABELS}</project>"
    write(tmp_path / "data/annotations.xml", cvat_file(meta, tracks))
    assert_read_and_prepared(tmp_path / "data")


def test_frames_numbered_from_one_are_not_given_their_neighbours_boxes(tmp_path):
    cvat_video(tmp_path, [track("cat", range(8))], range(1, 9), "<stop_frame>7</stop_frame>")
    with pytest.raises(BadInputError, match="counts frames from 0"):
        read(tmp_path)


def dota(root, home="labelTxt", header="", flag=" 0", corners=DIAMOND):
    for split, stem, name in each_image():
        picture(root / f"{split}/images/{stem}.png")
        write(root / f"{split}/{home}/{stem}.txt", f"{header}{corners} {name}{flag}\r\n")
    return root


@pytest.mark.parametrize(
    ("header", "flag"), [("", " 0"), ("", ""), ("imagesource:GoogleEarth\r\ngsd:null\r\n", " 0")]
)
def test_dota_with_or_without_its_header_and_flags(tmp_path, header, flag):
    write(tmp_path / "data/data.yaml", "train: ../train/images\nnames: [cat, dog]")
    assert_read_and_prepared(dota(tmp_path / "data", header=header, flag=flag))


def test_dotas_difficult_objects_are_ignored_and_its_scale_follows_a_copy(tmp_path):
    root = dota(tmp_path / "data")
    write(root / "train/labelTxt/a.txt", f"gsd:0.25\n{DIAMOND} big cat 1\n{DIAMOND} 7 2")
    assert (data := read(root)).classes == ["7", "big cat", "cat", "dog"]
    assert np.allclose(data.train[0].boxes, [[*SHARES, 1, 0], [*SHARES, 0, 0]])
    prepare(root, tmp_path / "small", 10)
    assert (tmp_path / "small/train/labelTxt/a.txt").read_text().startswith("gsd:0.5\n")


def test_of_dotas_editions_the_first_is_read(tmp_path):
    for home in ("labelTxt-v1.0/Train_Task2_gt", "labelTxt-v1.5/DOTA-v1.5_hbb"):
        dota(tmp_path, home, flag="_upright 0")
    dota(tmp_path, "labelTxt-v1.5/DOTA-v1.5", flag="_new 0")
    dota(tmp_path, "labelTxt-v1.0/labelTxt")
    write(tmp_path / "train/meta/a.txt", "acquisition dates:None\nimagesource:GF\ngsd:0.8")
    assert_read_rightly(read(tmp_path))
    assert read(tmp_path, "labels=*v1.5/*").classes == ["cat_new", "dog_new"]


def test_ultralytics_oriented_boxes_are_read_beside_dotas_originals(tmp_path):
    for split, stem, name in each_image():
        picture(tmp_path / f"images/{split}/{stem}.jpg")
        write(
            tmp_path / f"labels/{split}/{stem}.txt", f"{NAMES.index(name)} .1 .3 .3 .1 .5 .3 .3 .5"
        )
        write(tmp_path / f"labels/{split}_original/{stem}.txt", f"{DIAMOND} {name} 1")
    write(tmp_path / "dota.yaml", "names: [cat, dog]")
    assert_read_rightly(data := read(tmp_path))
    assert "The labels as DOTA say the same" in told(data)


TENSORFLOW = "filename,width,height,class,xmin,ymin,xmax,ymax\n\n", "{0},40,20,{1},4,2,20,10\n"
RETINANET = "", "{0},4,2,20,10,{1}\n"


def box_lists(root, header, row, place="{split}/_annotations.csv", home="{split}"):
    for split in STEMS:
        own = [(f"{stem}.jpg", name) for part, stem, name in each_image() if part == split]
        for image, _ in own:
            picture(root / home.format(split=split) / image)
        write(root / place.format(split=split), header + "".join(row.format(*it) for it in own))
    return root


@pytest.mark.parametrize(
    "form",
    [
        TENSORFLOW,
        RETINANET,
        ("", "{0};4;2;20;10;{1};\n"),
        ("My boxes\nLabel;X1;Y1;X2;Y2;Image\r\n", "{1};4.0;2;20;10;{0}\r\n"),
    ],
)
def test_csv_lists(tmp_path, form):
    assert_read_and_prepared(box_lists(tmp_path / "data", *form))


def test_a_row_without_a_box_is_an_empty_image_and_half_a_box_is_refused(tmp_path):
    root = box_lists(tmp_path, *RETINANET)
    write(root / "val/_annotations.csv", "e.jpg,,,,,\nf.jpg,4,2,20,10,dog\nf.jpg,5,2,20,10,cat")
    assert [len(it.boxes) for it in read(root).val] == [0, 2]
    write(root / "val/_annotations.csv", "e.jpg,4,2,20,10,dog\nf.jpg,4,2,,,dog")
    with pytest.raises(BadInputError, match="line 2: '' is not a number"):
        read(root)


def test_other_headings_are_named_and_never_guessed(tmp_path):
    box_lists(tmp_path, "pic,x,y,w,h,kind\n", "{0},4,2,16,8,{1}\n")
    with pytest.raises(BadInputError, match="columns=path:NAME"):
        read(tmp_path)
    columns = "columns=path:pic,label:kind,xmin:x,ymin:y,box_width:w,box_height:h"
    assert_read_rightly(read(tmp_path, columns))


@pytest.fixture
def twice(tmp_path):
    root = lay_out(tmp_path / "data", "images/{split}/{stem}.jpg", "xml/{stem}.xml")
    return lay_out(root, "images/{split}/{stem}.jpg", "labels/{split}/{stem}.txt")


def test_formats_that_agree_are_read_and_only_one_is_copied(twice, tmp_path):
    (twice / "classes.txt").unlink()  # numbers agree with names
    write(twice / "labels/train/a.txt", "0 .31 .31 .4 .4")
    write(twice / "instances_val.json", coco(["e.jpg", "f.jpg"]))
    write(twice / "captions_val.json", {"images": ["e.jpg", "f.jpg"], "annotations": ["x"]})
    box_lists(twice, *RETINANET, "{split}.csv", "images/{split}")
    cvat_project(tmp_path / "cvat").joinpath("annotations.xml").rename(twice / "annotations.xml")
    assert told(read(twice)).count("say the same") == 4
    assert_read_and_prepared(twice)
    assert {it.name for it in tmp_path.glob("small/[!.c]*")} == {"images", "xml"}


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("1 .3 .3 .4 .4", "a box in images/train/a.jpg is 'cat' or 'dog'"),
        ("0 .5 .3 .4 .4", r"only one has a 'cat' box at \(4, 2\)"),
        ("0 .3 .3 .4 .4\n1 .7 .7 .2 .2", "only one has a 'dog' box"),
    ],
)
def test_formats_that_disagree_stop_the_run_unless_it_is_stored(twice, text, why):
    write(twice / "labels/train/a.txt", text)
    with pytest.raises(BadInputError, match=why):
        read(twice)
    assert_read_rightly(read(twice, "layout=voc"))
    request = replace(DataRequest(twice, 0, DataOptions({})), is_stored=True)
    assert_read_rightly(load_task("object_detection").read_data(request))


def test_the_format_with_most_images_is_read(twice):
    picture(twice / "images/train/g.jpg")
    write(twice / "labels/train/g.txt", "")
    write(
        twice / "xml/a.xml", voc(("cat", BOX), ("dog", (30, 5, 39, 15), "<difficult>1</difficult>"))
    )
    assert ((data := read(twice)).layout, len(data.train)) == ("YOLO text", 5)


def test_a_split_is_not_passed_over(tmp_path):
    lay_out(tmp_path, "images/{stem}.jpg", "xml/{stem}.xml")
    write(tmp_path / "sides.csv", "".join(f"{it[1]}.jpg,{it[0]}\n" for it in each_image()))
    with pytest.raises(BadInputError, match=r"skip_files=sides\.csv"):
        read(tmp_path)
    box_lists(tmp_path, *TENSORFLOW, "{split}_labels.csv", "images")
    with pytest.raises(BadInputError, match=r"a\.jpg is in no split or in train"):
        read(tmp_path)
    assert_read_rightly(read(tmp_path, "layout=csv"))
