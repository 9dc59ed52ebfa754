import numpy as np
import pytest

from sweeper.base.errors import BadInputError
from sweeper.config.options import SweepRequest
from sweeper.tools.prepare.run import prepare_copy
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data
from sweeper.workload.observer import Observer
from sweeper.workload.request import PrepareRequest
from tests.support.image_sets import picture, save, told, write
from tests.tasks.test_segmentation import COLOURS, classes_in, lay_out, read, stripes, with_palette

GREY = (128, 128, 128)
# Vistas gives some classes the same colour.
VERSIONS = {
    "v1.2": {"Road": GREY, "Car": (0, 0, 142), "Boat": (0, 0, 142), "Unlabeled": (0, 0, 0)},
    "v2.0": {"Bird": (165, 42, 42), "Dynamic": (111, 74, 0), "Road": GREY, "Pole": GREY},
}


def config(version):
    return {
        "labels": [
            {
                "name": f"object--{name.lower()}",
                "readable": name,
                "color": colour,
                "instances": False,
                "evaluate": name not in ("Unlabeled", "Dynamic"),
            }
            for name, colour in VERSIONS[version].items()
        ]
    }


def vistas(root, folders):
    """`folders` has the folder of each version's masks."""
    for version, folder in folders.items():
        write(root / (f"config_{version}.json" if folder else "config.json"), config(version))
        mask = with_palette([0, 1, 2, 3], dict(enumerate(VERSIONS[version].values())))
        for split, count in (("training", 4), ("validation", 2)):
            home, stems = root / split / folder, [f"-Kq{at}_{split[0]}GT" for at in range(count)]
            for stem in stems:
                picture(root / split / f"images/{stem}.jpg", (48, 24))
                save(home / f"labels/{stem}.png", mask)
                save(home / f"instances/{stem}.png", stripes([256, 513], np.uint16))
                save(home / f"panoptic/{stem}.png", stripes(COLOURS))
                write(home / f"polygons/{stem}.json", {"objects": [{"polygon": [[0, 0]]}]})
            images = [{"id": stem, "file_name": f"{stem}.jpg"} for stem in stems]
            panoptic = {"images": images, "annotations": [], "categories": []}
            write(home / "panoptic/panoptic_2020.json", panoptic)
    picture(root / "testing/images/abc.jpg")
    return root


def test_vistas_1_does_not_score_what_its_config_says_not_to(tmp_path):
    data = read(vistas(tmp_path, {"v1.2": ""}))
    assert (data.classes, len(data.train), len(data.val)) == (["Road", "Car", "Boat"], 4, 2)
    assert (classes_in(data.val[0], 4), data.problems) == ([0, 1, 2, 255], [])
    assert read(tmp_path, "void=none").classes[-1] == "Unlabeled"


@pytest.mark.parametrize(
    ("options", "classes", "numbers"),
    [
        ([], ["Bird", "Road", "Pole"], [0, 255, 1, 2]),
        (["version=1.2"], ["Road", "Car", "Boat"], [0, 1, 2, 255]),
        (["labels=*/v1.2/labels/*"], ["Road", "Car", "Boat"], [0, 1, 2, 255]),
    ],
)
def test_vistas_2_has_the_legend_of_the_chosen_version(tmp_path, options, classes, numbers):
    vistas(tmp_path / "mapillary", {"v1.2": "v1.2", "v2.0": "v2.0"})
    data = read(tmp_path, *options)
    assert (data.classes, len(data.train), len(data.val)) == (classes, 4, 2)
    assert (classes_in(data.val[0], 4), data.problems) == (numbers, [])
    assert ("version=1.2" in told(data)) == (not options)


def test_vistas_is_not_read_with_another_versions_legend(tmp_path):
    vistas(tmp_path, {"v1.2": "v1.2", "v2.0": "v2.0"})
    with pytest.raises(BadInputError, match=r"only of 1\.2 and 2\.0"):
        read(tmp_path, "version=3")
    (tmp_path / "config_v2.0.json").unlink()
    with pytest.raises(BadInputError, match="legend=FILE"):
        read(tmp_path)


def test_a_prepared_copy_of_vistas_reads_the_same(tmp_path):
    root = vistas(tmp_path / "data", {"v1.2": "v1.2", "v2.0": "v2.0"})
    request = PrepareRequest(SweepRequest(task="segmentation", data=root), tmp_path / "small", 6)
    prepare_copy(request, Observer())
    item = read(tmp_path / "small").val[0]
    assert (item.mask.size, classes_in(item, 4)) == ((12, 6), [0, 255, 1, 2])


def test_a_sweep_that_was_stored_without_the_legend_keeps_its_classes(tmp_path):
    before = read(vistas(tmp_path, {"v1.2": ""}), "legend=none")
    task, stored = load_task("segmentation"), (before.manifest(), before.fingerprint())
    assert read_data(task, tmp_path, 0, lambda *_: None, {}, *stored).classes == [*"0123"]


NAMES = ["unlabeled", "sky", "road"]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ({"2": "road", "0": "unlabeled", "1": "sky"}, [0, 1, 2]),
        ({"id2label": dict(enumerate(NAMES)), "hidden_size": 8}, [0, 1, 2]),
        ({"sky": 1, "road": 2, "unlabeled": 9}, [9, 1, 2]),
        (NAMES, [0, 1, 2]),
        (dict(zip(NAMES, COLOURS, strict=True)), COLOURS),
        ([{"name": name, "id": 2 * at} for at, name in enumerate(NAMES)], [0, 2, 4]),
        (
            {
                "classes": [
                    {"title": name, "color": f"#{bytes(colour).hex()}"}
                    for name, colour in zip(NAMES, COLOURS, strict=True)
                ]
            },
            COLOURS,
        ),
    ],
)
def test_json_legends_by_their_usual_names_or_by_option(tmp_path, content, values):
    write(lay_out(tmp_path, stripes(values)) / "id2label.json", content)
    found = read(tmp_path)
    (tmp_path / "id2label.json").rename(tmp_path / "mine.json")
    for data in (found, read(tmp_path, "legend=mine.json")):
        assert (data.classes, classes_in(data.val[0], 3)) == (["sky", "road"], [255, 0, 1])
        assert not data.problems


def test_legends_that_are_broken_or_disagree_are_refused(tmp_path):
    write(lay_out(tmp_path, stripes([0, 1])) / "id2label.json", '{"0": "sky",')
    with pytest.raises(BadInputError, match=r"id2label\.json is not valid JSON"):
        read(tmp_path)
    write(tmp_path / "id2label.json", ["sky", "road"])
    write(tmp_path / "classes.txt", "road\nsky")
    with pytest.raises(BadInputError, match="name the classes differently"):
        read(tmp_path)


def test_a_mapping_of_images_is_no_legend(tmp_path):
    write(lay_out(tmp_path, stripes([0, 1])) / "labels.json", {"y.jpg": 0, "z.jpg": 1})
    assert read(tmp_path).classes == ["0", "1"]


def test_ade20k_counts_from_1_where_hugging_faces_names_count_from_0(tmp_path):
    lay_out(
        tmp_path, stripes([0, 1, 2]), "images/ADE_{split}_{stem}.jpg", "ann/ADE_{split}_{stem}.png"
    )
    write(tmp_path / "id2label.json", dict(enumerate(["wall", *map("c{}".format, range(149))])))
    data = read(tmp_path)
    assert (data.classes[0], classes_in(data.val[0], 3)) == ("wall", [255, 0, 1])


def test_an_unread_split_stops_the_run_and_a_table_of_other_facts_does_not(tmp_path):
    lay_out(
        tmp_path, stripes([0, 1]), "images/pet_{stem}.jpg", "annotations/trimaps/pet_{stem}.png"
    )
    write(tmp_path / "annotations/list.txt", "".join(f"pet_{it} 1 2 1\n" for it in "pqrstu"))
    write(tmp_path / "pet_bboxes.json", {"pet_p": [1, 2, 3, 4], "pet_q": [1, 2, 3, 4]})
    write(tmp_path / "train_masks.csv", "img,rle_mask\npet_p.jpg,1 5\npet_q.jpg,3 8\n")
    assert read(tmp_path).classes == ["0", "1"]
    write(
        tmp_path / "parts.csv",
        "".join(f"pet_{it},{'val' if it < 'r' else 'train'}\n" for it in "pqrstu"),
    )
    with pytest.raises(BadInputError, match=r"val_list=FILE.*skip_files=parts\.csv"):
        read(tmp_path)
