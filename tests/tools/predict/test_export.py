import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from sweeper_tasks.segmentation.metric import predicted

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.tools.export import graph, run_onnx
from sweeper.tools.export.preprocessing import settings_of, write_test_files
from sweeper.tools.export.run import export
from sweeper.tools.predict.run import PredictRequest, predict
from sweeper.workload.observer import Observer
from sweeper.workload.trained_model import TrainedModel
from tests.support.commands import SUPPORT, sweeper
from tests.support.models import untrained_model
from tests.tools.predict.test_predict import picture

OWN_TASKS = """
import torch
from sweeper.data.media.source import MediaSpec
from sweeper.training.task import ClassificationTask
from sweeper.training.vision.timm_task import BACKBONE_KNOBS, TimmTask
from sweeper_tasks.image_classification import ImageClassification

class Stretched:
    def __init__(self, data, knobs, split, reader):
        self.items, self.reader = data.items(split), reader
    def load(self, index, rng):
        return self.reader.read(MediaSpec(self.items[index].image, (8, 8)), [0])[0], 0

class Tiny(torch.nn.Linear):
    def forward(self, pixels):
        return super().forward(pixels.flatten(1) / 255)

class Own(TimmTask, ClassificationTask):
    knobs, samples, read_data = BACKBONE_KNOBS, Stretched, None
    def build_model(self, data, knobs, weights):
        return Tiny(192, len(data.classes))

class Changed(ImageClassification):
    samples, build_model = Stretched, Own.build_model

class Shifty(Tiny):
    def forward(self, pixels):
        return super().forward(pixels) * (5 if torch.compiler.is_exporting() else 1)

class Unfaithful(Own):
    def build_model(self, data, knobs, weights):
        return Shifty(192, len(data.classes))
"""


def assert_same_pixels(folder, paths):
    model = TrainedModel(folder, None, Observer())
    settings = json.loads(json.dumps(settings_of(model, model.predictor.geometry())))
    for path in paths:
        sample, (pixels, size) = model.sample(path), run_onnx.preprocess(path, settings)
        assert np.array_equal(sample.inputs, pixels) and sample.source.size == size, path


@pytest.mark.parametrize(
    ("name", "knobs", "facts"),
    [
        ("image_classification", {"cache_format": "jpeg", "input_size": 34}, {"white_level": 4095}),
        ("object_detection", {}, {"applies_exif": False}),
        ("segmentation", {"cache_format": "jpeg"}, {"applies_exif": True}),
    ],
)
def test_the_script_gives_validations_very_pixels_of_an_image(tmp_path, name, knobs, facts):
    paths = [picture(tmp_path / f"{it}.jpg", (411, 170), orientation=it) for it in range(1, 9)]
    paths += [
        picture(tmp_path / "deep.png", white=1000),
        picture(tmp_path / "a.tif", orientation=6),
    ]
    for mode in ("L", "P", "RGBA"):
        paths.append(tmp_path / f"{mode}.png")
        Image.open(paths[0]).convert(mode).save(paths[-1])
    assert_same_pixels(untrained_model(tmp_path / "model", name, facts=facts, **knobs), paths)


def test_the_script_gives_validations_very_pixels_of_a_clip(tmp_path):
    paths = [*write_test_files(tmp_path, "video")][1:]
    for frames in (1, 13, 22):
        paths.append(tmp_path / str(frames))
        for number in range(frames):
            picture(paths[-1] / f"{number}.jpg", seed=number)
    for strategy, kept in itertools.product(("random_interval", "consecutive"), (0, 2, 12)):
        knobs = {"sample_strategy": strategy, "cache_frames": kept, "sample_rate": 3}
        knobs |= {"rgb_seq_length": 6, "cache_format": "jpeg" if kept else "raw"}
        folder = untrained_model(tmp_path / f"{strategy}{kept}", "action_recognition", **knobs)
        assert_same_pixels(folder, paths)


@pytest.mark.parametrize("size", [(7, 5), (101, 67)])
def test_the_script_stretches_a_mask_as_validation_does(size):
    logits = torch.randn(4, 16, 24, generator=torch.Generator().manual_seed(0))
    assert np.array_equal(run_onnx.mask_of(logits.numpy(), size), predicted(logits, *size[::-1]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "knobs"),
    [  # test_scores.py has the `2d` input and the `anchor` head
        ("action_recognition", {"input_type": "tsn", "subtract_mean_frame": False}),
        ("action_recognition", {"input_type": "tsm"}),
        ("action_recognition", {"input_type": "3d", "backbone": "resnet18"}),
        ("action_recognition", {"input_type": "3d_tao", "backbone": "resnet18"}),
        ("object_detection", {"model": "grid"}),
    ],
    ids=lambda it: it if isinstance(it, str) else next(iter(it.values())),
)
def test_each_kind_of_model_is_exported(tmp_path, name, knobs):
    folder = untrained_model(tmp_path / "model", name, **knobs)
    result = export(folder, tmp_path / "m.onnx", None, Observer())
    onnx.checker.check_model(result["path"])
    path = next(write_test_files(tmp_path, "video" if "input_type" in knobs else "image"))
    [ours] = predict(PredictRequest(folder, [path], tmp_path), Observer())["predictions"]
    theirs = run_onnx.Model(result["path"]).predict(path)
    if "boxes" in ours:
        ours, theirs = ours["boxes"][0], theirs["boxes"][0]
        assert theirs["box"] == pytest.approx(ours["box"], abs=0.05)
    assert theirs["label"] == ours["label"]
    assert theirs["score"] == pytest.approx(ours["score"], rel=1e-3)


@pytest.mark.slow
def test_a_graph_too_large_to_optimise_still_runs(monkeypatch):
    monkeypatch.setattr(graph, "_MOST_OPTIMISED_NODES", 0)
    network, clips = torch.nn.Conv3d(3, 4, 3, bias=False), torch.randn(2, 3, 4, 5, 5)
    model = graph.to_onnx(network, lambda output: {"features": output}, clips, "input")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    [features] = session.run(None, {"input": clips.numpy()})
    assert features == pytest.approx(network(clips).detach().numpy(), abs=1e-5)


@pytest.mark.slow
def test_a_task_with_its_own_samples_gets_no_script_that_would_be_wrong(tmp_path):
    (file := tmp_path / "own.py").write_text(OWN_TASKS)
    for name in ("Own", "Changed"):
        folder = untrained_model(tmp_path / name, f"{file}:{name}")
        request = PredictRequest(folder, [picture(tmp_path / "a.jpg")])
        assert predict(request, Observer())["predictions"][0]["label"] in "abc"
        result = export(folder, tmp_path / f"{name}.onnx", None, Observer())
        assert (result["script"], result["input"]["shape"]) == (None, ["batch", 8, 8, 3])
    folder = untrained_model(tmp_path / "unfaithful", f"{file}:Unfaithful")
    with pytest.raises(SweeperError, match="differ from torch's"):
        export(folder, tmp_path / "wrong.onnx", None, Observer())
    assert not (tmp_path / "wrong.onnx").exists()


@pytest.mark.slow
def test_a_dataset_task_is_exported_and_predict_says_why_not(tmp_path):
    config = f"task: {SUPPORT / 'dataset_tasks.py'}:ByLoss\nepochs: 1\ncores: 1\nknobs: {{}}\n"
    (tmp_path / "c.yaml").write_text(config)
    assert "Use it" not in sweeper("train", "c.yaml", "--out", "m", cwd=tmp_path).stdout
    assert "its own samples" in sweeper("predict", "m", "a.jpg", cwd=tmp_path, expect=2).stderr
    result = export(tmp_path / "m", tmp_path / "m.onnx", None, Observer())
    [scores] = run_onnx.open_session(result["path"]).run(None, {"input": np.ones((5, 4), "f")})
    assert (scores.shape, result["script"]) == ((5, 2), None)


@pytest.mark.parametrize("taken", ["m.onnx", "run_m.py"])
def test_export_replaces_no_file(tmp_path, taken):
    folder = untrained_model(tmp_path / "model", "image_classification")
    (tmp_path / taken).write_text("mine")
    with pytest.raises(BadInputError, match=f"{taken} exists already"):
        export(folder, tmp_path / "m.onnx", None, Observer())
    assert Path(tmp_path / taken).read_text() == "mine"


@pytest.mark.parametrize("target", [".", "model"])
def test_a_folder_is_no_file_to_write_or_to_remove(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    folder = untrained_model(tmp_path / "model", "image_classification")
    with pytest.raises(BadInputError, match=r"is a folder\. .*model\.onnx"):
        export(folder, Path(target), None, Observer())
