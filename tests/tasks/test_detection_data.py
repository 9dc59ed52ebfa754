import json
import shutil

import numpy as np
import pytest
from PIL import Image

from sweeper.base.errors import BadInputError
from sweeper.config.options import SweepRequest
from sweeper.tools.prepare.run import prepare_copy
from sweeper.workload.observer import Observer
from sweeper.workload.request import PrepareRequest
from tests.support import image_sets
from tests.support.image_sets import BOX, SHARES, coco, kitti, picture, told, voc, write

NAMES = "cat", "dog"
STEMS = {"train": "abcd", "val": "ef"}
WRITERS = {
    ".xml": lambda kind: voc((NAMES[kind], BOX)),
    ".kitti": lambda kind: kitti(NAMES[kind]),
    ".txt": lambda kind: f"{kind} 0.3 0.3 0.4 0.4\n",
    ".json": lambda kind: {"shapes": [{"label": NAMES[kind], "points": [BOX[2:], BOX[:2]]}]},
}


def read(path, *options):
    return image_sets.read("object_detection", path, *options)


def lay_out(root, images, labels, val="val"):
    """The patterns take the split, the stem, and a number that both splits use."""
    for split, stems in STEMS.items():
        fields = [
            {"split": val if split == "val" else split, "stem": stem, "number": at}
            for at, stem in enumerate(stems)
        ]
        for at, field in enumerate(fields):
            picture(root / images.format(**field))
            if isinstance(labels, str):
                path = root / labels.format(**field)
                write(
                    path.with_suffix(path.suffix.replace("kitti", "txt")),
                    WRITERS[path.suffix](at % 2),
                )
        if not isinstance(labels, str):
            write(
                root / labels[0].format(**fields[0]),
                coco([labels[1].format(**it) for it in fields]),
            )
    write(root / "classes.txt", "cat\ndog\n")
    return root


def assert_read_rightly(data):
    assert (data.classes, len(data.train), len(data.val)) == (list(NAMES), 4, 2)
    for items in (data.train, data.val):
        expected = [[[*SHARES, at % 2, 1]] for at in range(len(items))]
        assert np.allclose([it.boxes for it in items], expected)
    assert data.problems == []


@pytest.mark.parametrize(
    ("images", "labels", "val"),
    [
        ("images/{split}/{stem}.jpg", "labels/{split}/{stem}.txt", "val"),
        ("set/{split}/images/{number}.JPG", "set/{split}/labels/{number}.txt", "valid"),
        ("{split}/{stem}.jpeg", "{split}/{stem}.XML", "Validation"),
        ("images/{split}/{stem}.png", "Annotations/{stem}.xml", "val"),
        ("images/{stem}.bmp", "labels/{split}/{stem}.txt", "val"),
        ("{split}/image_2/{number}.png", "{split}/label_2/{number}.kitti", "val"),
        ("{split}_images/{stem}.v1.jpg", "{split}_labels/{stem}.v1.jpg.txt", "test"),
        ("images/{split}/cam {stem}/7.jpg", "labels/{split}/cam {stem}/7.txt", "val"),
        ("{split}/{stem}.jpg", "{split}/{stem}.json", "val"),
        ("obj_{split}_data/{stem}.jpg", "obj_{split}_data/{stem}.txt", "validation"),
        (
            "{split}2017/{number}.jpg",
            ("annotations/instances_{split}2017.json", "{number}.jpg"),
            "val",
        ),
        ("{split}/{number}.jpg", ("{split}/_annotations.coco.json", "{number}.jpg"), "valid"),
        ("images/{stem}.jpg", ("{split}.json", "C:\\Users\\me\\pics\\{stem}.jpg"), "val"),
    ],
)
def test_usual_layouts(tmp_path, images, labels, val):
    if str(labels).endswith(".XML"):
        lay_out(tmp_path, images, labels.lower(), val)
        for path in list(tmp_path.rglob("*.xml")):
            path.rename(path.with_suffix(".XML"))
    else:
        lay_out(tmp_path, images, labels, val)
    write(tmp_path / "README.txt", "hello")
    write(tmp_path / "__MACOSX/a.xml", "junk")
    write(tmp_path / "._a.jpg", "junk")
    assert_read_rightly(read(tmp_path))


@pytest.fixture
def flat(tmp_path):
    return lay_out(tmp_path / "flat", "JPEGImages/{stem}.jpg", "Annotations/{stem}.xml")


@pytest.fixture
def yolo(tmp_path):
    return lay_out(tmp_path / "yolo", "images/{split}/{stem}.jpg", "labels/{split}/{stem}.txt")


def first_item(data):
    return next(it for it in (*data.train, *data.val) if "/a." in it.name)


@pytest.mark.parametrize(
    "lists",
    [
        {"ImageSets/Main/train.txt": "a\nb\nc\nd", "ImageSets/Main/val.txt": "e\r\nf\r\n"}
        | {"ImageSets/Main/cat_val.txt": "a 1", "ImageSets/Segmentation/val.txt": "a"},
        {"ImageSets/Main/trainval.txt": "a\nb\nc\nd", "ImageSets/Main/test.txt": "e\nf"},
        {"valid.txt": "/home/me/data/JPEGImages/e.jpg\n./JPEGImages/f.jpg Annotations/f.xml"},
    ],
)
def test_split_lists(flat, lists):
    for name, text in lists.items():
        write(flat / name, text)
    assert_read_rightly(read(flat))


def test_paths_can_be_named(tmp_path):
    lay_out(tmp_path, "{split}/{number}.jpg", "gt/{split}/{number}.xml")
    for old, new in {
        "train": "monday",
        "val": "friday",
        "gt/train": "gt/1",
        "gt/val": "gt/2",
    }.items():
        (tmp_path / old).rename(tmp_path / new)
    with pytest.raises(BadInputError, match=r"could be for friday/0\.jpg, monday/0\.jpg"):
        read(tmp_path)
    options = (
        "train_images=monday",
        "val_images=friday/*.jpg",
        "train_labels=gt/1",
        "val-labels=gt/2",
    )
    assert_read_rightly(read(tmp_path, *options))
    with pytest.raises(BadInputError, match="`images` finds no file"):
        read(tmp_path, "images=tuesday")


def test_one_folder_can_be_named_for_both_sides(tmp_path):
    lay_out(tmp_path, "pics/{stem}.jpg", ("{split}.json", "{stem}.jpg"))
    (tmp_path / "val.json").rename(tmp_path / "train_rest.json")
    options = "train_images=pics", "val_images=pics", "train_labels=train.json"
    assert_read_rightly(read(tmp_path, *options, "val_labels=train_rest.json"))


def test_labels_for_an_image_that_has_since_been_turned_are_not_used(flat):
    write(flat / "Annotations/a.xml", voc(("cat", (2, 4, 10, 35)), size=(20, 40)))
    write(flat / "Annotations/b.xml", voc(("dog", BOX), size=(20, 40)))
    assert read(flat).skipped == {
        "JPEGImages/a.jpg": "its labels are for the image turned on its side"
    }


def test_a_yaml_file_names_classes_and_odd_folders(tmp_path):
    lay_out(tmp_path, "images/{split}/{stem}.jpg", "labels/{stem}.txt", val="later")
    write(tmp_path / "classes.txt", "stale")
    write(tmp_path / "data.yaml", "train: images/train\nval: ../images/later\nnames: ['cat', dog]")
    assert_read_rightly(read(tmp_path / "data.yaml"))


def test_kittis_unlabelled_test_images_share_stems_and_are_left_out(tmp_path):
    for number in range(8):
        picture(tmp_path / f"training/image_2/{number}.png")
        picture(tmp_path / f"testing/image_2/{number}.png")
        write(
            tmp_path / f"training/label_2/{number}.txt", kitti("traffic light") + kitti("DontCare")
        )
        write(
            tmp_path / f"training/calib/{number}.txt",
            "P0: 7.07e+02 0 6.04e+02 0 0 707 180 0 0 0 1 0",
        )
    data = read(tmp_path)
    assert (data.classes, len(data.train), len(data.val), data.problems) == (
        ["traffic light"],
        6,
        2,
        [],
    )
    assert all(it.name.startswith("training/") for it in data.val)
    assert data.val[0].boxes[:, 4:].tolist() == [[0, 1], [-1, 0]]


def test_kittis_lists_divide_its_training_folder(tmp_path):
    for number in range(6):
        picture(tmp_path / f"training/image_2/{number}.png")
        picture(tmp_path / f"testing/image_2/{number}.png")
        write(tmp_path / f"training/label_2/{number}.txt", kitti(NAMES[number % 2]))
    for split, text in {"train": "0\n1\n2\n3", "val": "4\n5", "test": "0\n1\n2\n3\n4\n5"}.items():
        write(tmp_path / f"ImageSets/{split}.txt", text)
    assert_read_rightly(read(tmp_path))


@pytest.mark.parametrize(
    "text",
    [
        "path: /content/ds\ntrain: images/train\nval: images/later",
        "train: C:\\ds\\images\\train\nval: [/gone/images/later/]",
        "train: one.txt\nval: lists/two.txt",
    ],
)
def test_a_yaml_files_split_holds_wherever_it_was_written(tmp_path, text):
    lay_out(tmp_path / "ds", "images/{split}/{stem}.jpg", "labels/{stem}.txt", val="later")
    write(tmp_path / "one.txt", "a.jpg\nb.jpg\nc.jpg\nd.jpg")
    write(tmp_path / "lists/two.txt", "e.jpg\nf.jpg")
    write(tmp_path / "data.yaml", f"{text}\nnames: [cat, dog]")
    assert_read_rightly(read(tmp_path))


def test_a_yaml_files_missing_folder_takes_no_others_images(tmp_path):
    lay_out(tmp_path, "{split}/images/{stem}.jpg", "{split}/labels/{stem}.txt", val="extra")
    write(tmp_path / "data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [cat, dog]")
    data = read(tmp_path)
    assert "`val: ../valid/images`, which is not there" in told(data)
    assert "The split was made" in told(data)


def test_yolo_files_that_hold_corners_are_doubted(yolo):
    for path in yolo.glob("labels/*/*"):
        write(path, "0 .6 .6 .9 .9")
    assert "Most boxes (6 of 6) reach out" in told(read(yolo))


def test_folds_are_not_merged(flat):
    for name in ("train1", "train2", "val1", "val2"):
        write(flat / f"{name}.txt", "a")
    with pytest.raises(BadInputError, match="look like folds"):
        read(flat)


def test_a_stray_label_never_takes_another_folders_image(tmp_path):
    lay_out(tmp_path, "images/cam_{stem}/{split}/3.jpg", "marks/cam_{stem}/{split}/3.txt")
    (tmp_path / "marks/cam_a/train/3.txt").rename(tmp_path / "marks/cam_b/train/4.txt")
    picture(tmp_path / "images/cam_a/train/4.jpg")
    data = read(tmp_path)
    assert "without an image: marks/cam_b/train/4.txt" in told(data)
    assert "images/cam_a/train/4.jpg" in data.skipped


def test_frames_in_folders_of_their_videos_stay_on_one_side(tmp_path):
    for video, frame in np.ndindex(8, 3):
        picture(tmp_path / f"video{video}/images/frame_{frame:04d}.jpg")
        write(tmp_path / f"video{video}/labels/frame_{frame:04d}.txt", WRITERS[".txt"](0))
    data = read(tmp_path)
    assert (len(data.val), len({it.name[:6] for it in data.val})) == (6, 2)


def test_masks_are_no_images_and_what_is_not_read_stays_out_of_a_copy(flat, tmp_path):
    for stem in "abcdef":
        picture(flat / f"SegmentationClass/{stem}.png")
    lay_out(flat, "JPEGImages/{stem}.jpg", "label_2/{stem}.kitti")
    assert read(flat).skipped == {}
    prepare(flat, out := tmp_path / "small", 10)
    assert {it.name for it in out.glob("[!.]*")} == {"JPEGImages", "Annotations", "classes.txt"}


def test_boxes_in_shares_are_refused_where_pixels_are_due(tmp_path):
    lay_out(tmp_path, "{stem}.jpg", ("all.json", "{stem}.jpg"))
    write(tmp_path / "all.json", coco(["a.jpg", "b.jpg"], bbox=[0.1, 0.1, 0.4, 0.4]))
    with pytest.raises(BadInputError, match="counts in pixels"):
        read(tmp_path)


def test_missing_and_empty_label_files(flat, yolo):
    for root, label in ((flat, "Annotations/{}.xml"), (yolo, "labels/train/{}.txt")):
        (root / label.format("a")).unlink()
        write(root / label.format("b"), "")
        write(root / label.format("z"), "")
    data = read(yolo)
    assert [len(it.boxes) for it in data.train] == [0, 0, 1, 1]
    assert "taken to be empty" in told(data) and "1 label file without an image" in told(data)
    assert list(read(yolo, "unlabelled=skip").skipped) == ["images/train/a.jpg"]
    assert list(read(flat).skipped) == ["JPEGImages/a.jpg"]
    assert read(flat, "unlabelled=background").skipped == {}


def test_odd_boxes_are_mended_or_dropped_and_told(flat):
    boxes = (
        (20, 10, 4, 2),
        (30, 10, 90, 20),
        (5, 5, 5, 9),
        (50, 0, 60, 9),
        ("4.0", " 2 ", "2e1", 10),
    )
    part = "<part><name>ear</name><bndbox><xmin>1</xmin></bndbox></part><difficult>1</difficult>"
    write(flat / "Annotations/a.xml", voc(*(("cat", it) for it in boxes), ("Dog", BOX, part)))
    data = read(flat)
    expected = [[*SHARES, 0, 1], [0.75, 0.5, 1, 1, 0, 1], [*SHARES, 0, 1], [*SHARES, 1, 0]]
    assert np.allclose(first_item(data).boxes, expected)
    for words in (
        "swapped",
        "cut to it",
        "no area",
        "no part in the image",
        "is taken to be",
        "difficult",
    ):
        assert words in told(data)


@pytest.mark.parametrize(
    ("stated", "orientation", "size", "shares"),
    [
        ((20, 40), 6, (20, 40), [0.2, 0.05, 1, 0.25]),
        ((40, 20), 6, (40, 20), SHARES),
        ((0, 0), 6, (20, 40), [0.2, 0.05, 1, 0.25]),
        ((80, 40), None, (40, 20), [0.05, 0.05, 0.25, 0.25]),
    ],
)
def test_boxes_count_in_the_image_that_the_labeller_saw(flat, stated, orientation, size, shares):
    picture(flat / "JPEGImages/a.jpg", orientation=orientation)
    write(flat / "Annotations/a.xml", voc(("cat", BOX), size=stated))
    item = first_item(read(flat))
    assert item.image.size == size
    assert np.allclose(item.boxes[0, :4], shares)


def test_classes_can_be_merged_chosen_and_ignored(flat):
    write(flat / "Annotations/a.xml", voc(("lion", BOX), ("blur", BOX), ("sky", BOX)))
    data = read(flat, "class_map={Lion: cat}", "classes=dog,cat", "ignore=blur")
    assert data.classes == ["dog", "cat"]
    assert first_item(data).boxes[:, 4:].tolist() == [[1, 1], [-1, 0]]
    with pytest.raises(BadInputError, match="Did you mean 'lion'"):
        read(flat, "class_map=loin:cat")


def test_a_yolo_polygon_or_pose_gives_its_box(yolo):
    write(yolo / "labels/train/b.txt", "1 .3 .3 .4 .4 .2 .2 2 .3 .3 1\n")
    write(yolo / "labels/train/a.txt", "0 .1 .1 .5 .1 .5 .3 .5 .5 .3 .5 .1 .5 .1 .3\n")
    assert_read_rightly(read(yolo))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("0 12 6 16 8", "line 1: 16 looks like pixels"),
        ("\n2 .3 .3 .4 .4", "line 2: there is no class 2. The names from classes.txt end at 1"),
        ("0 0,3 0,3 0,4 0,4", "decimals with a point"),
        ("0 .3 .3 nan .4", "'nan' is not a number"),
        ("0 .3 .3", "a class and four numbers"),
    ],
)
def test_one_broken_label_file_is_skipped_and_many_are_refused(yolo, text, complaint):
    write(yolo / "labels/train/a.txt", text)
    assert complaint in read(yolo).skipped["images/train/a.jpg"]
    write(yolo / "labels/train/b.txt", text)
    with pytest.raises(BadInputError, match="2 of 6 images cannot be read"):
        read(yolo)


@pytest.mark.parametrize("entity", ['"cat"', 'SYSTEM "classes.txt"'])
def test_xml_entities_are_not_expanded(flat, entity):
    write(flat / "Annotations/a.xml", f"<!DOCTYPE a [<!ENTITY x {entity}>]>" + voc(("&x;", BOX)))
    assert "declares entities" in read(flat).skipped["JPEGImages/a.jpg"]


def test_two_sets_of_labels_are_never_chosen_between_silently(yolo):
    shutil.copytree(yolo / "labels", yolo / "labels_old")
    with pytest.raises(BadInputError, match="has labels in both"):
        read(yolo)
    write(yolo / "labels/train/a.xml", voc(("cow", BOX)))
    with pytest.raises(BadInputError, match="layout=yolo or layout=voc"):
        read(yolo, "labels=labels")
    assert_read_rightly(read(yolo, "labels=labels", "format=yolo"))


def prepare(root, out, side):
    prepare_copy(
        PrepareRequest(SweepRequest(task="object_detection", data=root), out, side), Observer()
    )
    return read(out)


@pytest.mark.parametrize(
    "labels", [f"l/{{stem}}{it}" for it in WRITERS] + [("{split}.json", "{stem}.jpg")]
)
def test_a_prepared_copy_has_its_boxes_where_they_were(tmp_path, labels):
    root = lay_out(tmp_path / "data", "images/{split}/{stem}.jpg", labels)
    assert_read_rightly(copy := prepare(root, tmp_path / "small", 10))
    assert copy.val[0].image.size == (20, 10)


def test_a_prepared_copy_scales_outlines_and_keeps_tiny_boxes(tmp_path, flat):
    write(flat / "Annotations/a.xml", voc(("cat", (4, 4, 5, 5)), ("cat", (39, 19, 40, 20))))
    assert len(first_item(prepare(flat, tmp_path / "tiny", 5)).boxes) == 2
    root = lay_out(tmp_path / "data", "{split}/{stem}.jpg", ("{split}.json", "{stem}.jpg"))
    write(
        root / "train.json",
        coco([f"{it}.jpg" for it in "abcd"], segmentation=[[4, 2, 20, 10]], area=128),
    )
    crowd = coco(["e.jpg", "f.jpg"], segmentation={"size": [20, 40], "counts": [400, 400]})
    write(root / "val.json", crowd)
    prepare(root, out := tmp_path / "small", 10)
    train, val = (json.loads((out / f"{it}.json").read_text())["annotations"][0] for it in STEMS)
    assert (train["segmentation"], train["area"]) == ([[2, 1, 10, 5]], 32)
    assert val["segmentation"]["size"] == [10, 20]
    with Image.open(out / "val/e.jpg") as image:
        assert image.size == (20, 10)


@pytest.mark.parametrize(
    ("name", "layout", "counts", "boxes", "said"),
    [
        ("bccd_voc", "Pascal VOC", (3, 205, 87), 3941, "2 boxes with no area"),
        ("kitti_tiny", "KITTI", (8, 56, 19), 311, "188 regions (DontCare)"),
        ("tiny_coco", "COCO JSON", (80, 50, 50), 842, "10 marked as crowds"),
        ("coco_yolo", "YOLO text", (80, 30, 10), 264, "names are from config.yaml"),
    ],
)
def test_real_sets(real_data, name, layout, counts, boxes, said):
    data = read(real_data / "detection" / name)
    assert (data.layout, (len(data.classes), len(data.train), len(data.val))) == (layout, counts)
    assert (data.class_counts("train") + data.class_counts("val")).total() == boxes
    assert said in told(data)
