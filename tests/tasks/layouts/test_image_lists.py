"""Labelled images as sites and well-known sets deliver them."""

import json
import re

import numpy as np
import pytest
from scipy.io import savemat

from sweeper.base.errors import BadInputError
from tests.support import image_sets
from tests.support.image_sets import picture, told, write

PLANTS = ["fern", "moss", "reed"]
SYNSETS = ["n01440764", "n01443537", "n01484850"]


def read(path, *options):
    return image_sets.read("image_classification", path, *options)


def pictures(root, *names):
    for name in names:
        picture(root / name)


def listing(path, *lines):
    write(path, "\r\n".join(lines) + "\r\n")


def labels(items):
    return [item.label for item in items]


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl", "labels.csv"])
@pytest.mark.parametrize("wrapper", ["", "plants/data/"])
def test_a_list_in_each_splits_folder(tmp_path, name, wrapper):
    orders = {"train": PLANTS * 2, "validation": PLANTS[::-1], "test": [None] * 2}
    for split, classes in orders.items():
        home = tmp_path / wrapper / split
        rows = [{"file_name": f"{at}.png", "label": it} for at, it in enumerate(classes)]
        pictures(home, *(row["file_name"] for row in rows))
        lines = ["file_name,label", *(f"{it['file_name']},{it['label'] or ''}" for it in rows)]
        listing(home / name, *(map(json.dumps, rows) if name.endswith("l") else lines))
    data = read(tmp_path)
    assert (labels(data.train), labels(data.val), data.problems) == (PLANTS * 2, PLANTS[::-1], [])
    assert all("validation/" in str(item.image.path) for item in data.val)


def test_one_metadata_file_above_the_splits(tmp_path):
    names = [f"{split}/{at}.png" for split in ("train", "test") for at in range(3)]
    pictures(tmp_path, *names)
    rows = (f"{name},{PLANTS[at % 3]}" for at, name in enumerate(names))
    listing(tmp_path / "metadata.csv", "file_name,label", *rows, "train/9.png,fern")
    data = read(tmp_path)
    assert [item.name for item in data.val] == names[3:]
    assert data.problems == ["1 image of metadata.csv cannot be found: train/9.png"]


def test_a_faulty_line_of_metadata_is_named(tmp_path):
    pictures(tmp_path, "train/0.png")
    listing(tmp_path / "train/metadata.jsonl", '{"file_name": "0.png", "label": 1}', "{oops")
    with pytest.raises(BadInputError, match=r"metadata\.jsonl, line 2"):
        read(tmp_path)


def roboflow(root, *more):
    for split in ("train", "valid", "test"):
        names = [f"{split}{at}_jpg.rf.{at}a.jpg" for at in range(4)]
        flags = ["0, 1, 0, 0", "0, 0, 1, 0", "0, 0, 0, 1", "1, 0, 0, 0"]
        pictures(root / split, *names)
        rows = map(", ".join, zip(names, flags, strict=True))
        listing(root / split / "_classes.csv", "filename, Unlabeled, A+, A-, person", *rows, *more)
    return root


def test_roboflows_one_hot_lists(tmp_path):
    data = read(roboflow(tmp_path))
    assert labels(data.train) == labels(data.val) == ["A+", "A-", "person"]
    assert "left out (no label)" in told(data)


def test_a_split_that_lacks_its_list_is_told(tmp_path):
    (roboflow(tmp_path) / "valid/_classes.csv").unlink()
    assert "4 images left out (in no list): valid/" in told(read(tmp_path))


def test_several_labels_on_an_image_are_refused(tmp_path):
    with pytest.raises(BadInputError, match=r"1 of 5 images, such as b.jpg on line 6 \(A\+, pers"):
        read(roboflow(tmp_path, "b.jpg, 0, 1, 0, 1"))


def competition(root, header, row, submission=None, test="test"):
    """The test images' names are also those of training images, unless they share a folder."""
    train = "images" if test == "images" else "train"
    pictures(root / train, *(f"x{at}.jpg" for at in range(12)))
    tests = [f"{'t' if test == train else 'x'}{at}" for at in range(3)]
    pictures(root / test, *(f"{it}.jpg" for it in tests))
    hot = ["1,0,0", "0,1,0", "0,0,1"]
    rows = (row.format(f"x{at}", PLANTS[at % 3], hot=hot[at % 3], at=at) for at in range(12))
    listing(root / "labels.csv", header, *rows)
    listing(root / "test.csv", header.split(",")[0], *tests)
    if submission:
        listing(root / "sample_submission.csv", submission, *(f"{it},fern" for it in tests))
    return root


def assert_plants(data):
    found = {item.image.path.stem: item.label for item in (*data.train, *data.val)}
    assert found == {f"x{at}": PLANTS[at % 3] for at in range(12)}
    assert not any("test" in item.name for item in (*data.train, *data.val))


@pytest.mark.parametrize("test", ["test", "images"])
@pytest.mark.parametrize(
    ("header", "row", "submission"),
    [
        ("id,breed", "{},{}", None),
        ("id,label", "{},{}", "id,label"),
        ("Image,Id", "{}.jpg,{}", None),
        ("id_code,diagnosis", "{},{}", None),
        ("photo,age,cultivar", "{},{at},{}", "photo,cultivar"),
        ("image_id,fern,moss,reed", "{},{hot}", None),
    ],
)
def test_kaggles_own_columns(tmp_path, header, row, submission, test):
    assert_plants(read(competition(tmp_path / "download", header, row, submission, test)))
    assert_plants(read(tmp_path))


@pytest.mark.parametrize("named", ["", "download", "download/labels.csv"])
def test_unknown_headings_are_shown_with_an_option_that_works(tmp_path, named):
    competition(tmp_path / "download", "Foto Nr,Art", "{},{}")
    with pytest.raises(BadInputError, match="headings Foto Nr, Art") as refusal:
        read(tmp_path / named)
    assert_plants(read(tmp_path / named, re.search(r"columns=\S+(?=\.)", str(refusal.value))[0]))


def test_a_test_image_does_not_stand_in_for_its_missing_namesake(tmp_path):
    (competition(tmp_path, "id,breed", "{},{}") / "train/x0.jpg").unlink()
    data = read(tmp_path)
    assert len(data.train) + len(data.val) == 11
    assert "1 image of labels.csv cannot be found: x0" in data.problems


def test_tags_are_not_taken_for_classes(tmp_path):
    with pytest.raises(BadInputError, match="is several labels"):
        read(competition(tmp_path, "image_name,tags", "{},clear {}", "image_name,tags"))


def imagenet(root, train="train/{0}/{0}_{1}.JPEG", val="val"):
    """Validation has the classes in reverse."""
    pictures(root, *(train.format(it, at) for it in SYNSETS for at in range(2)))
    stems = [f"ILSVRC2012_val_{at:08}" for at in (1, 2, 3)]
    pictures(root, *(f"{val}/{it}.JPEG" for it in stems), "test/ILSVRC2012_test_00000001.JPEG")
    return list(zip(stems, SYNSETS[::-1], (2, 1, 0), strict=True))


def assert_imagenet(data):
    assert (labels(data.train), labels(data.val)) == (sorted(SYNSETS * 2), SYNSETS[::-1])
    assert data.problems == []


def test_imagenet_from_kaggle(tmp_path):
    val = imagenet(tmp_path / "ILSVRC/Data/CLS-LOC")
    header, train = "ImageId,PredictionString", [f"{it}_{at}" for it in SYNSETS for at in (0, 1)]
    rows = (f"{stem},{it} 1 2 3 4 {it} 5 6 7 8 " for stem, it, _ in val)
    listing(tmp_path / "LOC_val_solution.csv", header, *rows)
    listing(
        tmp_path / "LOC_train_solution.csv", header, *(f"{it},{it[:9]} 1 2 3 4" for it in train)
    )
    listing(tmp_path / "LOC_sample_submission.csv", header, "ILSVRC2012_test_00000001,n01 1 2 3 4")
    listing(tmp_path / "LOC_synset_mapping.txt", *(f"{it} crane" for it in SYNSETS))
    sets = tmp_path / "ILSVRC/ImageSets/CLS-LOC"
    listing(sets / "val.txt", *(f"{it[0]} {at}" for at, it in enumerate(val, 1)))
    listing(sets / "train_cls.txt", *(f"{it[:9]}/{it} {at}" for at, it in enumerate(train, 1)))
    assert_imagenet(read(tmp_path))


def test_tiny_imagenet(tmp_path):
    val = imagenet(tmp_path, "train/{0}/images/{0}_{1}.JPEG", "val/images")
    listing(
        tmp_path / "val/val_annotations.txt", *(f"{a}.JPEG\t{b}\t0\t1\t2\t3" for a, b, _ in val)
    )
    for synset in SYNSETS:
        boxes = (f"{synset}_{at}.JPEG\t0\t1\t2\t3" for at in range(2))
        listing(tmp_path / f"train/{synset}/{synset}_boxes.txt", *boxes)
    listing(tmp_path / "wnids.txt", *SYNSETS[::-1])
    assert_imagenet(read(tmp_path))


@pytest.mark.parametrize("has_names", [False, True])
@pytest.mark.parametrize("has_training_list", [False, True])
def test_imagenet_as_caffe_lists_it(tmp_path, has_names, has_training_list):
    listing(tmp_path / "val.txt", *(f"{stem}.JPEG {at}" for stem, _, at in imagenet(tmp_path)))
    listing(tmp_path / "test.txt", "ILSVRC2012_test_00000001.JPEG 0")
    if has_training_list:
        rows = (f"{it}/{it}_{n}.JPEG {at}" for at, it in enumerate(SYNSETS) for n in range(2))
        listing(tmp_path / "train.txt", *rows)
    if has_names:
        listing(tmp_path / "synset_words.txt", *(f"{it} crane, bird" for it in SYNSETS))
    assert_imagenet(read(tmp_path))


def test_the_devkits_numbers_are_not_the_folders_order(tmp_path):
    imagenet(tmp_path)
    kit = tmp_path / "ILSVRC2012_devkit_t12/data"
    listing(kit / "ILSVRC2012_validation_ground_truth.txt", "2", "1", "3")
    with pytest.raises(BadInputError, match=r"the devkit's meta\.mat"):
        read(tmp_path)
    synsets = [(1, SYNSETS[1]), (2, SYNSETS[2]), (3, SYNSETS[0])]
    savemat(
        kit / "meta.mat", {"synsets": np.array(synsets, [("ILSVRC2012_ID", "O"), ("WNID", "O")])}
    )
    assert_imagenet(read(tmp_path))


def test_a_list_of_the_flat_validation_folder_is_not_the_whole_set(tmp_path):
    listing(tmp_path / "val.csv", "id,label", *(f"{a},{b}" for a, b, _ in imagenet(tmp_path)))
    assert_imagenet(read(tmp_path))


@pytest.mark.parametrize("first", [0, 1])
def test_numbered_lists_of_one_folder(tmp_path, first):
    pictures(tmp_path, *(f"images/a {at}.jpg" for at in range(6)))
    for split, start in (("train", 0), ("test", 3)):
        listing(tmp_path / f"{split}.txt", *(f"a {start + at}.jpg {first + at}" for at in range(3)))
    listing(tmp_path / "classes.txt", "1 reed", "2 moss", "3 fern")
    data = read(tmp_path)
    assert labels(data.train) == labels(data.val) == PLANTS[::-1]


def assert_second_is_held_out(data, classes):
    assert (labels(data.train), labels(data.val), data.problems) == (classes, classes, [])
    assert all(item.image.path.stem.endswith("2") for item in data.val)


@pytest.mark.parametrize("number", ["{label}", "{line}"])
def test_numbered_lists_that_repeat_class_folders_keep_their_names(tmp_path, number):
    for split, ids in (("train", (1, 3)), ("val", (2, 12))):
        names = [f"{it}/images/{it}_{at}.jpg" for it in PLANTS for at in ids]
        pictures(tmp_path, *names)
        rows = (f"{it} {number.format(label=at // 2, line=at)}" for at, it in enumerate(names))
        listing(tmp_path / f"{split}.txt", *rows)
    assert_second_is_held_out(read(tmp_path), sorted(PLANTS * 2))


def test_cub(tmp_path):
    root, names = (
        tmp_path / "CUB_200_2011",
        [f"{it}/{it}_{at}.jpg" for it in PLANTS for at in (1, 2)],
    )
    pictures(root / "images", *names)
    pictures(tmp_path / "segmentations", *(it.replace("jpg", "png") for it in names))
    columns = {
        "images": names,
        "image_class_labels": "112233",
        "train_test_split": "101010",
        "classes": PLANTS,
        "attributes/image_attribute_labels": ["1 0 3 27.7"] * 20,
    }
    for name, column in columns.items():
        listing(root / f"{name}.txt", *(f"{at} {it}" for at, it in enumerate(column, 1)))
    assert_second_is_held_out(read(tmp_path), PLANTS)


def test_oxford_pets(tmp_path):
    breeds = ["Bengal", "great_pyrenees"]
    lists = {
        name: [f"{it}_{number} {at} {at} 1" for at, it in enumerate(breeds, 1)]
        for name, number in (("trainval", 1), ("test", 2))
    }
    for name, lines in (lists | {"list": ["#Image CLASS-ID", *lists["test"]]}).items():
        listing(tmp_path / f"annotations/{name}.txt", *lines)
    for pattern in ("images/{}_{}.jpg", "annotations/trimaps/{}_{}.png"):
        pictures(tmp_path, *(pattern.format(it, at) for it in breeds for at in (1, 2)))
    assert_second_is_held_out(read(tmp_path), breeds)


def test_flowers102(tmp_path):
    pictures(tmp_path, *(f"jpg/image_{at:05}.jpg" for at in (1, 2, 3, 4, 11, 12)))
    savemat(tmp_path / "imagelabels.mat", {"labels": np.uint8([7] * 10 + [102] * 2)})
    savemat(tmp_path / "setid.mat", {"trnid": [1, 11], "valid": [2, 12], "tstid": [3, 4]})
    assert_second_is_held_out(read(tmp_path), ["7", "102"])


def test_stanford_dogs(tmp_path):
    breeds = [f"{it}-dog" for it in SYNSETS]
    (tmp_path / "lists").mkdir()
    for split, at in (("train", 1), ("test", 2)):
        names = [f"{it}/{it[:9]}_{at}.jpg" for it in breeds]
        pictures(tmp_path / "Images", *names)
        savemat(tmp_path / f"lists/{split}_list.mat", {"file_list": np.array(names, "O")[:, None]})
    assert_second_is_held_out(read(tmp_path), breeds)


def test_food101(tmp_path):
    for split, at in (("train", 1), ("test", 2)):
        names = {it: [f"{it}/{10_000 * (n + 1) + at}"] for n, it in enumerate(PLANTS)}
        pictures(tmp_path / "images", *(f"{it[0]}.jpg" for it in names.values()))
        listing(tmp_path / f"meta/{split}.txt", *(it[0] for it in names.values()))
        write(tmp_path / f"meta/{split}.json", names)
    listing(tmp_path / "meta/classes.txt", *PLANTS)
    listing(tmp_path / "meta/labels.txt", *map(str.title, PLANTS))
    assert_second_is_held_out(read(tmp_path), PLANTS)


def test_imagenettes_noisy_labels_are_not_read(tmp_path):
    rows = ["path,noisy_labels_0,noisy_labels_50,is_valid"]
    for split, at in (("train", 1), ("val", 2)):
        pictures(tmp_path, *(f"{split}/{it}/{it}_{at}.JPEG" for it in SYNSETS))
        rows += [f"{split}/{it}/{it}_{at}.JPEG,{it},{SYNSETS[0]},{at == 2}" for it in SYNSETS]
    listing(tmp_path / "noisy_imagenette.csv", *rows)
    assert_second_is_held_out(read(tmp_path), SYNSETS)
