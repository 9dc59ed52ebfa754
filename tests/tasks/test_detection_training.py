import contextlib
import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sweeper_tasks.object_detection.anchors import fit_anchors
from sweeper_tasks.object_detection.metric import MeanAveragePrecision, detect
from sweeper_tasks.object_detection.overlap import complete_iou
from torchvision.ops import complete_box_iou

from sweeper.base.errors import BadInputError
from sweeper.data.cache.reader import PixelReader
from tests.support.image_sets import read, save, voc, write
from tests.tasks.test_contract import new_trainer, set_up

NAME = "object_detection"
MODELS = pytest.mark.parametrize("model", ["anchor", "grid"])


@pytest.mark.slow
def test_the_grid_detector_learns_too_wherever_nms_runs():
    trainer = new_trainer(NAME, epochs=4, model="grid", cache=True, batch_size=8)
    for epoch in range(1, 5):
        list(trainer.steps(epoch))
    score = trainer.validate()
    assert score.metric > 0.55
    assert 0 < score.other_metrics["map50_95"] < score.metric
    outputs = trainer.predict(trainer.val_loader.one_sample(0))
    assert torch.equal(detect(outputs, on_cpu=True)[0], detect(outputs)[0])


def test_map_agrees_with_pycocotools_on_cocos_own_file(real_data):
    root, rng = real_data / "detection/tiny_coco", np.random.default_rng(0)
    data = read(NAME, root)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(root / "annotations/instances_val2017.json")
    truth.dataset.setdefault("info", {})
    ids = {it["name"]: it["id"] for it in truth.dataset["categories"]}
    ours, results = MeanAveragePrecision(len(data.classes), nms_on_cpu=True), []
    for item in data.val:
        rows = np.concatenate([item.boxes] * 2)[:100]  # near misses, doubles, and hits on crowds
        rows[:, :4] += rng.normal(0, 0.07, (len(rows), 4)) * np.tile(rows[:, 2:4] - rows[:, :2], 2)
        rows[:, 5] = rng.random(len(rows))
        rows[::7, 4] = 0
        ours.add(rows, item.boxes, item.image.size)
        for *shares, kind, score in rows.tolist():
            left, top, right, bottom = np.array(shares) * (item.image.size * 2)
            found = {
                "image_id": int(item.image.path.stem),
                "category_id": ids[data.classes[int(kind)]],
            }
            results.append(
                found | {"bbox": [left, top, right - left, bottom - top], "score": score}
            )
    theirs = COCOeval(truth, truth.loadRes(results), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert 0.2 < theirs.stats[0] < theirs.stats[1] < 0.95
    assert ours.compute() == pytest.approx(
        {"map50_95": theirs.stats[0], "map50": theirs.stats[1]}, abs=1e-6
    )


@pytest.mark.parametrize(("region", "expected"), [([], 0.5), ([[0.5, 0.5, 1, 1, -1, 0]], 1)])
def test_a_detection_in_a_region_to_ignore_costs_nothing(region, expected):
    metric = MeanAveragePrecision(2, nms_on_cpu=True)
    found = np.array([[0.6, 0.6, 0.7, 0.7, 1, 0.9], [0, 0, 0.2, 0.2, 1, 0.5]], np.float32)
    metric.add(found, np.array([[0, 0, 0.2, 0.2, 1, 1], *region], np.float32), (640, 480))
    assert metric.compute()["map50"] == pytest.approx(expected)


def test_no_detections_score_zero():
    metric = MeanAveragePrecision(2, nms_on_cpu=True)
    metric.add(np.zeros((0, 6), np.float32), np.array([[0, 0, 1, 1, 1, 1]], np.float32), (9, 9))
    assert metric.compute() == {"map50": 0, "map50_95": 0}


def test_ciou_agrees_with_torchvision():
    starts = torch.rand(2, 50, 2, generator=torch.Generator().manual_seed(0))
    one, other = torch.cat([starts, starts + starts.flip(1) + 0.1], dim=2)
    assert torch.allclose(
        complete_iou(one, other)[0], complete_box_iou(one, other).diag(), atol=1e-5
    )


@MODELS
def test_regions_to_ignore_and_padding_teach_nothing(model):
    task, data, knobs, _ = set_up(NAME, model=model)
    outputs = task.build_model(data, knobs, None)(torch.rand(2, 64, 96, 3) * 255)

    def loss(*rows):
        return task.loss(outputs, [torch.tensor([rows] * 2, dtype=torch.float32)])

    padding, thing = [-1] * 6, [0.1, 0.1, 0.4, 0.5, 2, 1]
    assert loss([0, 0, 1, 1, -1, 0]) == 0 < loss(padding) < loss(thing)
    assert torch.allclose(loss(thing), loss(*[padding] * 40, thing))


@MODELS
def test_a_step_under_autocast_is_finite(model):
    task, data, knobs, _ = set_up(NAME, model=model)
    network = task.build_model(data, knobs, None)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = network(torch.rand(2, 64, 64, 3) * 255)
        task.loss(outputs, [torch.tensor([[[0.1, 0.1, 0.4, 0.5, 2, 1]]] * 2)]).backward()
    assert all(it.grad.isfinite().all() for it in network.parameters())
    assert detect(outputs)[0].dtype == torch.float32


def test_boxes_follow_their_pixels_through_every_augmentation(tmp_path):
    for number in range(8):
        box, image = (10 * number, 20, 10 * number + 60, 70), Image.new("RGB", (160, 120))
        ImageDraw.Draw(image).rectangle((*box[:2], box[2] - 1, box[3] - 1), "red")
        save(tmp_path / f"{number}.png", image)
        write(tmp_path / f"{number}.xml", voc(("red", box), size=image.size))
    task, _, knobs, _ = set_up(
        NAME, mosaic_prob=0.5, jitter=0.3, vertical_flip_prob=0.5, input_size=128
    )
    samples, counts = task.samples(read(NAME, tmp_path), knobs, "train", PixelReader()), set()
    for seed in range(40):
        pixels, (boxes, _) = samples.load(seed % 6, np.random.default_rng(seed))
        boxed = np.zeros(pixels.shape[:2], bool)
        for left, top, right, bottom in (
            (boxes.array[:, :4] * (128, 96, 128, 96)).round().astype(int)
        ):
            boxed[top:bottom, left:right] = True
        assert (boxed != (pixels[..., 0] > 180) & (pixels[..., 1] < 60)).mean() < 0.03
        counts.add(len(boxes.array))
    assert {1, 4} <= counts


def test_anchors_fit_the_data_and_the_input_size():
    item = set_up(NAME)[1].train[0]
    rows = np.array(
        [[0, 0, 0.5, 0.25, 0, 1]] * 90 + [[0, 0, 0.1, 0.1, 0, 1]] * 9 + [[0, 0, 1, 1, -1, 0]] * 50
    )
    items = [replace(item, packed_boxes=rows.astype(np.float32).tobytes())]
    assert np.allclose(fit_anchors(items, (200, 100), 2), [[20, 10], [100, 25]])


def test_the_input_shape_changes_by_period_and_starts_at_its_mean_area():
    task, _, knobs, _ = set_up(
        NAME, input_size=320, input_height=320, randomize_input_shape_period=2
    )
    sides = np.array(
        [task.augment(torch.zeros(1, 8, 8, 3), None, knobs, it)[0].shape[1] for it in range(120)]
    )
    assert (sides[::2] == sides[1::2]).all()
    assert set(sides) == set(range(192, 481, 32))
    assert sides[0] ** 2 == pytest.approx((sides**2).mean(), rel=0.05)


def test_the_height_follows_the_images_unless_it_is_given():
    assert set_up(NAME, input_size=256)[2]["input_height"] == 192
    assert set_up(NAME, input_size=256, input_height=64)[2]["input_height"] == 64


@pytest.mark.parametrize(
    ("knob", "value", "complaint"),
    [("input_size", 300, "such as 320"), ("backbone", "vit_tiny_patch16_224", "no feature maps")],
)
def test_what_cannot_work_is_refused_before_a_sweep(knob, value, complaint):
    with pytest.raises(BadInputError, match=complaint):
        set_up(NAME)[0].check_value(knob, value)
