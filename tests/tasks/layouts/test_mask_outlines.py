import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from sweeper.base.errors import BadInputError
from sweeper.config.options import SweepRequest
from sweeper.tools.prepare.run import prepare_copy
from sweeper.workload.observer import Observer
from sweeper.workload.request import PrepareRequest
from tests.support.frame_sets import decoded
from tests.support.image_sets import picture, save, told, write
from tests.tasks.test_segmentation import read, stripes

SIZE = 48, 24
STEMS = {"train": "pqrs", "valid": "tu"}
CATEGORIES = [
    {"id": 0, "name": "plants", "supercategory": "none"},
    {"id": 1, "name": "fern", "supercategory": "plants"},
    {"id": 5, "name": "moss", "supercategory": "plants"},
]
FERN, MOSS = [8, 4, 40, 4, 40, 20, 8, 20], [16, 8, 24, 8, 24, 16, 16, 16]
WANTED = np.zeros(SIZE[::-1], np.uint8)
WANTED[4:20, 8:40], WANTED[8:16, 16:24] = 1, 2


def drawn(item):
    return decoded(item.mask, [0], item.mask.size)[0, ..., 0]


def coco(root, objects=((5, [MOSS]), (1, [FERN])), size=SIZE, orientation=None):
    """As Roboflow exports it. An object is a category, an outline and perhaps more keys."""
    for split, stems in STEMS.items():
        images, annotations = [], []
        for at, stem in enumerate(stems):
            picture(root / split / f"{stem}.jpg", size, orientation)
            images.append({"id": at, "file_name": f"{stem}.jpg", "width": 48, "height": 24})
            for category, outline, *more in objects:
                entry = {"id": len(annotations), "image_id": at, "category_id": category}
                entry |= {"bbox": [0, 0, 8, 4], "segmentation": outline}
                annotations.append(entry | dict(*more))
        content = {"images": images, "annotations": annotations, "categories": CATEGORIES}
        write(root / split / "_annotations.coco.json", content)
    return root


def each_image(root):
    for split, stems in STEMS.items():
        for stem in stems:
            picture(path := root / split / f"{stem}.jpg", SIZE)
            yield path


def yolo(root, names="[fern, moss]"):
    shares = [" ".join(map(str, (np.reshape(it, (-1, 2)) / SIZE).ravel())) for it in (MOSS, FERN)]
    for path in each_image(root):
        write(path.with_suffix(".txt"), f"1 {shares[0]}\r\n0 {shares[1]}\r\n")
    write(root / "data.yaml", f"train: ../train\nval: ../valid\nnames: {names}")
    return root


def labelme(root):
    Image.new("1", (8, 8), 1).save(painted := io.BytesIO(), "PNG")
    shapes = [
        {"label": "fern", "shape_type": "rectangle", "points": [[40, 20], [8, 4]]},
        {"label": "moss", "shape_type": "polygon", "points": [[16, 8], [24, 8], [24, 16]]},
        {"label": "tip", "shape_type": "point", "points": [[1, 1]]},
        {"label": "moss", "shape_type": "mask", "points": [[16, 8], [23, 15]]},
    ]
    shapes[-1]["mask"] = base64.b64encode(painted.getvalue()).decode()
    for path in each_image(root):
        write(path.with_suffix(".json"), {"shapes": shapes, "imageWidth": 48, "imageHeight": 24})
    return root


def cvat(root):
    shapes = (
        '<mask label="moss" rle="0, 64" left="16" top="8" width="8" height="8" z_order="1"/>'
        '<polygon label="fern" points="8,4;40,4;40,20;8,20" z_order="0"/>'
    )
    images = "".join(
        f'<image name="{path.relative_to(root)}" width="48" height="24">{shapes}</image>'
        for path in each_image(root)
    )
    write(root / "annotations.xml", f"<annotations>{images}</annotations>")
    return root


@pytest.mark.parametrize("lay_out", [coco, yolo, labelme, cvat])
def test_outlines_are_drawn_and_a_prepared_copy_keeps_them(tmp_path, lay_out):
    files = sorted(lay_out(root := tmp_path / "data").rglob("*"))
    data = read(root)
    assert (data.classes, len(data.train), len(data.val)) == (["background", "fern", "moss"], 4, 2)
    assert np.array_equal(drawn(data.val[0]), WANTED) and not data.problems
    assert data.val[0].class_counts(data.classes) == {"background": 640, "fern": 448, "moss": 64}
    assert np.array_equal(decoded(data.val[0].mask, [0], (12, 6))[0, ..., 0], WANTED[::4, ::4])
    assert sorted(root.rglob("*")) == files
    request = PrepareRequest(SweepRequest(task="segmentation", data=root), tmp_path / "small", 12)
    prepare_copy(request, Observer())
    assert np.array_equal(drawn(read(tmp_path / "small").val[0]), WANTED[::2, ::2])


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_polygons_and_both_kinds_of_runs_are_drawn_as_by_pycocotools(tmp_path):
    rng = np.random.default_rng(0)
    for case in range(6):
        parts = [rng.uniform(-4, 44, 2 * rng.integers(3, 9)).round(1).tolist() for _ in range(2)]
        runs = coco_mask.merge(coco_mask.frPyObjects(parts, 24, 48))
        wanted = coco_mask.decode(runs)
        edges = np.flatnonzero(np.diff([0, *wanted.T.ravel().tolist()]))
        counts = np.diff([0, *edges, wanted.size]).tolist() if case % 2 else runs["counts"].decode()
        for kind, outline in enumerate((parts, {"size": [24, 48], "counts": counts})):
            data = read(coco(tmp_path / f"{case}-{kind}", [(1, outline, {"bbox": []})]))
            assert np.array_equal(drawn(data.val[0]), wanted)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_real_coco_is_drawn_as_by_pycocotools(real_data):
    data = read(root := real_data / "detection/tiny_coco")
    theirs = COCO(root / "annotations/instances_val2017.json")
    assert len(data.classes) == 81
    for item in data.val:
        wanted = np.zeros(item.mask.size[::-1], np.uint8)
        objects = [(it, theirs.annToMask(it)) for it in theirs.imgToAnns[int(item.image.path.stem)]]
        for found, inside in sorted(objects, key=lambda it: (-it[0]["iscrowd"], -int(it[1].sum()))):
            wanted[inside > 0] = data.classes.index(theirs.cats[found["category_id"]]["name"])
        assert np.array_equal(drawn(item), wanted)


def test_a_crowd_has_its_class_below_all_else_and_a_bare_box_is_void(tmp_path):
    crowd = [[0, 12, 16, 12, 16, 24, 0, 24]]
    data = read(coco(tmp_path, [(1, [FERN]), (5, crowd, {"iscrowd": 1}), (5, [])]))
    assert drawn(data.val[0])[[0, 14, 14, 0], [0, 10, 2, 47]].tolist() == [255, 1, 2, 0]
    assert "a box that has no outline" in told(data)


def test_options_choose_the_classes_and_change_the_cached_mask(tmp_path):
    usual, data = read(coco(tmp_path)), read(tmp_path, "void=background")
    assert (data.classes, np.unique(drawn(data.val[0])).tolist()) == (["fern", "moss"], [0, 1, 255])
    assert len({it.stamp for it in (data.val[0].mask, usual.val[0].mask, usual.val[0].image)}) == 3
    assert read(tmp_path, "class_map=moss:background").classes == ["background", "fern"]
    with pytest.raises(BadInputError, match="`threshold` is for mask files"):
        read(tmp_path, "threshold=1")


def test_outlines_that_were_drawn_without_the_exif_rotation(tmp_path):
    item = read(coco(tmp_path, orientation=6)).val[0]
    assert item.image.size == SIZE and np.array_equal(drawn(item), WANTED)


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        ([], "hold no polygons or masks"),
        ([[1, 2, 3, 4, 5, 6, 7]], "neither points in pairs"),
        ([[1, 2, 3, 4, 5, 1e8]], "far outside"),
        ({"size": [24, 48], "counts": [5, 10**6]}, "not of the image's size"),
        ({"size": [24, 48], "counts": "oo"}, "nor COCO's runs"),
    ],
)
def test_outlines_that_cannot_be_drawn_are_refused(tmp_path, outline, message):
    with pytest.raises(BadInputError, match=message):
        read(coco(tmp_path, [(1, outline)]))


def test_yolo_by_its_yaml_and_with_an_image_of_nothing(tmp_path):
    (yolo(tmp_path) / "valid/t.txt").unlink()
    data = read(tmp_path / "data.yaml")
    assert not drawn(data.val[0]).any() and "taken to be all background" in told(data)


def test_mask_files_come_before_outlines_unless_they_are_of_instances(tmp_path):
    for path in each_image(coco(tmp_path)):
        save(tmp_path / f"annotations/panoptic/{path.stem}.png", stripes([0, 1]))
    write(tmp_path / "annotations/captions_train.json", {"images": ["p.jpg", "q.jpg"]})
    assert read(tmp_path).layout == "COCO polygons"
    (tmp_path / "annotations/panoptic").rename(tmp_path / "annotations/stuff")
    assert read(tmp_path).classes == ["0", "1"]
    assert read(tmp_path, "layout=coco").classes == ["background", "fern", "moss"]


def test_two_formats_that_disagree_stop_the_run(tmp_path):
    assert "say the same" in told(read(yolo(coco(tmp_path))))
    content = json.loads((path := tmp_path / "valid/_annotations.coco.json").read_text())
    write(path, content | {"annotations": content["annotations"][1:]})
    with pytest.raises(BadInputError, match="layout=coco or layout=yolo"):
        read(tmp_path)
