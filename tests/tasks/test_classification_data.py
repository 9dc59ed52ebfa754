"""Also what all readers of images share: kinds of file, groups and leaks."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from sweeper.base.errors import BadInputError
from sweeper.data.media.image_file import open_image
from sweeper.data.media.source import UnreadableError
from sweeper.data.resize.shrink import shrink_media
from tests.support import image_sets
from tests.support.frame_sets import decoded
from tests.support.image_sets import picture, save, told, write

CLASSES = ["bus", "train"]


def read(path, *options):
    return image_sets.read("image_classification", path, *options)


def lay_out(root, pattern, count=4):
    for label in CLASSES:
        for at in range(count):
            picture(root / pattern.format(label=label, at=at, split="train" if at else "val"))
    return root


@pytest.mark.parametrize(
    ("pattern", "is_given"),
    [
        ("{label}/{at}.JPG", False),
        ("download/photos/{label}/{label}_{at}.png", False),
        ("{split}/{label}/{at}.Jpeg", True),
        ("seg_{split}/seg_{split}/{label}/{at}.webp", True),
        ("{split}/{label}/images/{at}.tif", True),
        ("{label}/{split}/{at}.bmp", True),
    ],
)
def test_class_folders(tmp_path, pattern, is_given):
    write(lay_out(tmp_path, pattern) / "LICENSE.txt", "terms")
    write(tmp_path / ".ipynb_checkpoints/bus/9.jpg", "junk")
    data = read(tmp_path)
    assert (data.classes, len(data.train), len(data.val), data.problems) == (CLASSES, 6, 2, [])
    assert all(f"{it.label}/" in it.name for it in data.train)
    assert ("data set's own" in told(data)) == is_given


@pytest.mark.parametrize(
    ("heading", "cell"), [("path", "pics\\{}.jpg"), ("image_id", "{}"), ("id", "{}.jpg")]
)
def test_lists_with_or_without_folders_and_extensions(tmp_path, heading, cell):
    lay_out(tmp_path, "pics/{label}{at}.jpg")
    rows = [f"{cell.format(f'{label}{at}')};{label};p{at}" for label in CLASSES for at in range(4)]
    write(tmp_path / "labels.csv", "\n".join([f"{heading};Class;patient", *rows]))
    data = read(tmp_path)
    assert (data.layout, data.classes, len(data.train)) == ("CSV list", CLASSES, 6)
    assert len({it.name[-5] for it in data.val}) == 1, "one patient"


@pytest.mark.parametrize("extra", ["predict/0.jpg", "test/0.jpg", "copy/train/bus/0.jpg"])
def test_what_kaggle_adds_makes_no_class(tmp_path, extra):
    lay_out(tmp_path, "train/{label}/{at}.jpg")
    picture(tmp_path / extra)
    (tmp_path / "copy/train/train").mkdir(parents=True, exist_ok=True)
    write(tmp_path / "sample_submission.csv", "id,label\n0,bus")
    data = read(tmp_path)
    assert (data.layout, data.classes, len(data.val)) == ("class folders", CLASSES, 2)


def test_an_unlabelled_test_folder_is_not_validated_on(tmp_path):
    picture(lay_out(tmp_path, "train/{label}/{at}.jpg") / "test/unknown/0.jpg")
    with pytest.raises(BadInputError, match="none of the classes of training, only unknown"):
        read(tmp_path)


def test_frames_are_in_numeric_order_and_sequences_stay_on_one_side(tmp_path):
    for video in ("lane", "mall", "park", "quay"):
        lay_out(tmp_path, f"{{label}}/{video}_{{at}}.png", count=11)
    data = read(tmp_path)
    assert len({it.image.path.stem[:4] for it in data.val}) == 1
    assert [int(it.image.path.stem[5:]) for it in data.val[:11]] == list(range(11))
    assert len({it.image.path.stem[:4] for it in read(tmp_path, "group=none").val}) == 4
    assert len({it.image.path.stem[5:] for it in read(tmp_path, r"group=_(\d{1,2})\.").val}) == 3


def test_leaks_are_told_and_a_made_split_has_none(tmp_path):
    given = lay_out(tmp_path / "given", "{split}/{label}/{label}{at}_jpg.rf.0a{at}.jpg")
    shutil.copy(given / "train/bus/bus1_jpg.rf.0a1.jpg", given / "val/bus/copy.jpg")
    picture(given / "val/bus/bus2_jpg.rf.ff.jpg")
    assert [it.rpartition(": ")[2] for it in read(given).problems] == ["bus2", "val/bus/copy.jpg"]
    made = lay_out(tmp_path / "made", "{label}/{at}.jpg", count=12)
    for path in list(made.glob("*/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    assert (len(read(made).val), read(made).problems) == (12, [])


def test_files_that_differ_only_where_they_are_not_sampled_are_no_copies(tmp_path):
    for at, name in enumerate(["train/a/0", "train/b/1", "val/a/2", "val/b/3"]):
        levels = np.zeros((200, 200), np.uint8)
        levels[50, at] = 1
        save(tmp_path / f"{name}.bmp", levels)
    assert read(tmp_path).problems == []


def test_stray_and_broken_files_are_told(tmp_path):
    lay_out(tmp_path, "{label}/{at}.jpg", count=20)
    (tmp_path / "bus/1.jpg").write_bytes((tmp_path / "bus/1.jpg").read_bytes()[:-400])
    write(tmp_path / "bus/2.jpg", "")
    write(tmp_path / "bus/3.jpg", "<html>")
    write(tmp_path / "bus/notes.doc", "")
    picture(tmp_path / "preview.jpg")
    data = read(tmp_path)
    causes = ("no class folder", "damaged", "empty", "not an image")
    assert all(cause in why for cause, why in zip(causes, data.skipped.values(), strict=True))
    assert "1 stray file ignored: bus/notes.doc" in data.problems


def test_our_own_results_inside_the_data_are_not_read(tmp_path):
    before = read(lay_out(tmp_path, "{label}/{at}.jpg")).fingerprint()
    picture(tmp_path / "results/data.contact-sheet.png")
    picture(tmp_path / "results/sweep/pareto.png")
    write(tmp_path / "results/sweep/journal.db", "")
    assert read(tmp_path).fingerprint() == before


@pytest.mark.parametrize(
    ("mode", "ink", "suffix", "expected"),
    [
        ("L", 90, "jpg", (90, 90, 90)),
        ("CMYK", (0, 255, 255, 0), "jpg", (255, 0, 0)),
        ("RGBA", (10, 20, 30, 128), "png", (10, 20, 30)),
        ("P", (10, 20, 30), "gif", (10, 20, 30)),
        ("I;16", 32768, "png", (128, 128, 128)),
        ("I;16", 3072, "tif", (192, 192, 192)),
        ("F", 0.25, "tif", (64, 64, 64)),
    ],
)
def test_every_kind_of_pixel_becomes_rgb_also_in_a_smaller_copy(
    tmp_path, mode, ink, suffix, expected
):
    save(path := tmp_path / f"data/val/bus/odd.{suffix}", Image.new(mode, (32, 32), ink))
    lay_out(tmp_path / "data", "{split}/{label}/{at}.jpg")
    assert shrink_media(path, path.with_stem("odd small"), 8)
    for item in (it for it in read(tmp_path / "data").val if "odd" in it.name):
        assert np.abs(decoded(item.image, [0], (4, 4)) - np.array(expected)).max() <= 3


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_is_what_a_viewer_shows(tmp_path, orientation, suffix):
    picture(path := tmp_path / f"a.{suffix}", orientation=orientation)
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
    source = open_image(path)
    assert source.size == upright.size == ((20, 40) if orientation > 4 else (40, 20))
    assert np.array_equal(decoded(source, [0], source.size)[0], np.asarray(upright))
    assert shrink_media(path, small := tmp_path / f"b.{suffix}", 10)
    assert open_image(small).size == tuple(side // 2 for side in source.size)


def test_an_image_over_the_limit_is_not_decoded(tmp_path):
    (path := tmp_path / "vast.pgm").write_bytes(b"P5 9000 9000 255\n\0")
    with pytest.raises(UnreadableError, match="over the limit of 80 million pixels"):
        open_image(path)


@pytest.mark.parametrize(
    ("pattern", "complaint"),
    [("{label}{at}.jpg", "not in class folders"), ("bus/{label}{at}.jpg", "only the class 'bus'")],
)
def test_what_is_no_set_of_classes_is_refused(tmp_path, pattern, complaint):
    with pytest.raises(BadInputError, match=complaint):
        read(lay_out(tmp_path, pattern))


def test_flower_photos(real_data):
    data = read(real_data / "classification/flower_photos")
    assert (len(data.train), set(data.class_counts("val").values()), data.problems) == (
        450,
        {30},
        [],
    )


def test_short_names_of_splits_are_no_classes(tmp_path):
    for split in ("trn", "tst"):
        lay_out(tmp_path / split, "{label}/{at}.jpg", count=2)
    data = read(tmp_path)
    assert (data.classes, len(data.train), len(data.val)) == (CLASSES, 4, 4)
