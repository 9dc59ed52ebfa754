"""mAP and mIoU are no means over images, so a jackknife gives their sampling variance."""

import numpy as np
import pytest
import torch
from sweeper_tasks.object_detection.items import ANY_CLASS, IGNORED, OBJECT
from sweeper_tasks.object_detection.metric import MeanAveragePrecision, leave_out_map50
from sweeper_tasks.segmentation.metric import MeanIoU

from sweeper.training.process_group import ALONE
from sweeper.training.scoring import global_score

CLASSES = 3


def detected_image(rng):
    """Objects that are found more or less well, false alarms, and at times an ignored region."""
    count, skill = rng.integers(0, 5), rng.uniform(0.005, 0.06)
    starts = rng.uniform(0, 0.7, (count + 3, 2))
    corners, kinds = np.hstack([starts, starts + 0.25]), rng.integers(CLASSES, size=count + 3)
    boxes = np.column_stack([corners, kinds, np.full(count + 3, OBJECT)])[:count]
    if rng.random() < 0.3:
        boxes = np.vstack([boxes, [0, 0, 0.6, 0.6, rng.choice([0, ANY_CLASS]), IGNORED]])
    scores = rng.random(count + 3) + 0.4 * (np.arange(count + 3) < count)
    found = np.column_stack([corners + rng.normal(0, skill, corners.shape), kinds, scores])
    return found.astype(np.float32), boxes.astype(np.float32)


def map_of(images):
    metric = MeanAveragePrecision(CLASSES, nms_on_cpu=True)
    for found, boxes in images:
        metric.add(found, boxes, (100, 100))
    return metric


def segmented_image(rng):
    mask = rng.choice(CLASSES, (8, 8), p=rng.dirichlet(np.ones(CLASSES)))
    guess = np.where(rng.random((8, 8)) < rng.uniform(0.3, 1), mask, rng.integers(CLASSES))
    return torch.eye(CLASSES)[guess].permute(2, 0, 1), torch.tensor(mask)


def miou_of(images):
    outputs, masks = map(torch.stack, zip(*images, strict=True))
    metric = MeanIoU(CLASSES)
    metric.update(outputs, [masks, torch.full((len(images), 2), 8)])
    return metric


METRICS = pytest.mark.parametrize(
    ("name", "new_image", "metric_of"),
    [("map50", detected_image, map_of), ("miou", segmented_image, miou_of)],
)


@METRICS
def test_leaving_a_group_out_gives_the_score_of_the_other_images(name, new_image, metric_of):
    rng = np.random.default_rng(0)
    images = [new_image(rng) for _ in range(60)]
    expected = [
        metric_of([image for at, image in enumerate(images) if at % 4 != group]).compute()[name]
        for group in range(4)
    ]
    assert metric_of(images).leave_out_scores(4) == pytest.approx(expected, abs=0.006)


@METRICS
def test_the_groups_show_how_far_another_sample_would_score(name, new_image, metric_of):
    rng = np.random.default_rng(1)
    scores = [
        global_score(metric_of([new_image(rng) for _ in range(30)]), name, ALONE, sample_scores=[])
        for _ in range(60)
    ]
    assert 0.2 < scores[0].metric < 0.95
    assert np.mean(scores[0].groups) == pytest.approx(scores[0].metric, abs=1e-3)
    claimed = np.sqrt(np.mean([np.var(score.groups, ddof=1) / 30 for score in scores]))
    assert claimed == pytest.approx(np.std([score.metric for score in scores]), rel=0.25)


def test_images_without_objects_or_detections_score_nothing():
    nothing = np.zeros((0, 6), np.float32)
    found = np.array([[0, 0, 1, 1, 0, 0.5]], np.float32)
    assert leave_out_map50([(nothing, nothing), (found, nothing)], 2) == [0, 0]
    assert leave_out_map50([(nothing, np.ceil(found))], 1) == [0]
