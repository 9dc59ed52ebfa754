"""From `train` to `predict` and `export`, as a user goes: each gives the validation's results."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import jaccard_score

from sweeper.data.cache.reader import PixelReader
from sweeper.data.media.source import MediaSpec
from sweeper.tools.export.run import export
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data
from sweeper.workload.observer import Observer
from tests.support.commands import sweeper, sweeper_json

pytestmark = pytest.mark.slow
KNOBS = {
    "action_recognition": {"rgb_seq_length": 8, "cache_frames": 12, "cache_format": "jpeg"},
    "image_classification": {},
    "object_detection": {"input_size": 64},
    "segmentation": {},
}
WITHOUT_SWEEPER = """
import runpy, sys
sys.modules.update(dict.fromkeys(["sweeper", "sweeper_tasks", "torch", "onnx"]))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def top1(items, predictions, classes):
    return np.mean([it["label"] == item.label for item, it in zip(items, predictions, strict=True)])


def map50(items, predictions, classes):
    def annotation(image, kind, corners):
        box = [*corners[:2], corners[2] - corners[0], corners[3] - corners[1]]
        return {"image_id": image, "category_id": int(kind), "bbox": box, "area": 1, "iscrowd": 0}

    objects, found = [], []
    for image, (item, prediction) in enumerate(zip(items, predictions, strict=True)):
        size = [prediction["width"], prediction["height"]] * 2
        objects += [annotation(image, row[4], (row[:4] * size).tolist()) for row in item.boxes]
        found += [
            annotation(image, classes.index(it["label"]), it["box"]) | {"score": it["score"]}
            for it in prediction["boxes"]
        ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": it} for it in range(len(items))],
        "categories": [{"id": it} for it in range(len(classes))],
        "annotations": [it | {"id": number} for number, it in enumerate(objects, start=1)],
    }
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    return evaluation.stats[1]


def miou(items, predictions, classes):
    masks = [PixelReader().read(MediaSpec(it.mask, it.mask.size), [0]) for it in items]
    wanted = np.concatenate(masks, axis=None)
    found = np.concatenate([mask_in(it) for it in predictions], axis=None)
    return jaccard_score(wanted[wanted != 255], found[wanted != 255], average="macro")


def mask_in(prediction):
    with Image.open(prediction["mask"]) as mask:
        return np.asarray(mask)


@pytest.mark.parametrize("name", KNOBS)
def test_predict_and_the_onnx_file_repeat_the_validation(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task, data = load_task(name), tmp_path / "data"
    data.mkdir()
    task.write_demo_data(data)
    knobs = dict(task.quick_knobs) | KNOBS[name] | {"cache": True}
    config = {"task": name, "data": "data", "epochs": 3, "cores": 1, "knobs": knobs}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    *_, use, how_to_export = sweeper(
        "train", "config.yaml", "--out", "first", cwd=tmp_path
    ).stdout.splitlines()
    assert "sweeper predict first " in use and "sweeper export first " in how_to_export

    # The model goes elsewhere, and its data is no longer where the config says.
    model, data = tmp_path / "moved model", data.rename(tmp_path / "new")
    shutil.move("first", model)
    result = json.loads((model / "result.json").read_text())
    items = read_data(task, data, 0, lambda *_: None).val
    paths = [str(task.media(it, result["knobs"], "val")[0].source.path) for it in items]
    predictions = sweeper_json("predict", model, *paths, cwd=tmp_path)["predictions"]
    assert [it["path"] for it in predictions] == paths
    score = {"top1": top1, "map50": map50, "miou": miou}[task.metric_name](
        items, predictions, result["classes"]
    )
    assert 0.05 < result["metric"] == pytest.approx(score, abs=1e-6)

    script = export(model, tmp_path / "out/model.onnx", None, Observer())["script"]
    assert os.fsencode(sys.prefix) not in (tmp_path / "out/model.onnx").read_bytes()
    command = [sys.executable, "-c", WITHOUT_SWEEPER, script, "out/model.onnx", *paths]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    for ours, theirs in zip(predictions, map(json.loads, lines), strict=True):
        if "mask" in ours:
            assert np.mean(mask_in(ours) == mask_in(theirs)) > 0.9995
        elif "boxes" in ours:
            assert len(theirs["boxes"]) == pytest.approx(len(ours["boxes"]), abs=1)
            for box in ours["boxes"][:10]:
                near = {key: pytest.approx(box[key], abs=0.01) for key in ("box", "score")}
                assert box | near in theirs["boxes"]
        else:
            assert theirs["label"] == ours["label"]
            assert theirs["score"] == pytest.approx(ours["score"], abs=1e-4)
