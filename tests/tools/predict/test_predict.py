import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sweeper.base.errors import BadInputError
from sweeper.data.index import DataIndex
from sweeper.data.layouts.image_set import ImageItem
from sweeper.data.media.image_file import open_image
from sweeper.tools.predict.run import PredictRequest, predict
from sweeper.training.inference.decoding import Decoding, decoding_of
from sweeper.workload.observer import Observer
from sweeper.workload.trained_model import TrainedModel
from tests.support.commands import sweeper
from tests.support.models import untrained_model
from tests.support.videos import numbered_video


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def picture(name, size=(90, 60), orientation=1, white=None, seed=0):
    path, rng, exif = Path(name), np.random.default_rng(seed), Image.Exif()
    path.parent.mkdir(parents=True, exist_ok=True)
    exif[0x0112] = orientation
    if white:
        Image.fromarray(rng.integers(white + 1, size=size[::-1], dtype=np.uint16)).save(path)
    else:
        pixels = rng.integers(256, size=(*size[::-1], 3), dtype=np.uint8)
        Image.fromarray(pixels).save(path, exif=exif)
    return path


def predicted(model, *files, **options):
    return predict(PredictRequest(model, [*map(Path, files)], **options), Observer())


def test_a_bad_file_loses_no_other_result(tmp_path):
    model = untrained_model(tmp_path / "model", "image_classification", batch_size=2)
    whole = picture("in/b.jpg").read_bytes()
    picture("in/deep/e.png")
    Path("in/a.jpg").write_bytes(b"")
    Path("in/c.jpg").write_bytes(whole[:900])
    Path("in/d.png").write_bytes(Path("in/deep/e.png").read_bytes().replace(b"IDATx", b"IDAT!"))
    Path("empty").mkdir()
    arguments = "predict", model, "gone.jpg", "in", "empty", "clip.mp4", "--json"
    result = json.loads(sweeper(*arguments, cwd=tmp_path, expect=1).stdout)
    assert [it["path"] for it in result["predictions"]] == ["in/b.jpg", "in/deep/e.png"]
    reasons = {it["path"]: it["reason"] for it in result["failed"]}
    assert {*reasons} == {"gone.jpg", "in/a.jpg", "in/c.jpg", "in/d.png", "empty", "clip.mp4"}
    assert "this model takes images" in reasons["clip.mp4"]
    assert result["folder"] is None and not Path("predictions").exists()


def test_a_rarer_format_in_a_folder_is_read_or_named(tmp_path):
    model = untrained_model(tmp_path / "model", "image_classification")
    picture("in/a.jpg"), picture("in/a.tga")
    for name in ("a.HEIC", "c.HEIC", "notes.txt"):
        Path("in", name).write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    result = predicted(model, "in")
    assert [it["path"] for it in result["predictions"]] == ["in/a.jpg", "in/a.tga"]
    assert [it["path"] for it in result["failed"]] == ["in/c.HEIC"]


def test_a_rarer_kind_of_video_in_a_folder_is_read(tmp_path):
    model = untrained_model(tmp_path / "model", "action_recognition", rgb_seq_length=2)
    Path("in").mkdir()
    numbered_video(Path("in/a.ts"), "mpeg4", {}, frames=9)
    shutil.copy("in/a.ts", "in/b.m2ts")
    first, second = predicted(model, "in")["predictions"]
    assert second["path"] == "in/b.m2ts" and second["scores"] == pytest.approx(first["scores"])


def test_no_file_is_replaced_and_like_names_do_not_collide(tmp_path):
    model = untrained_model(tmp_path / "model", "segmentation")
    sizes = {"one/a.jpg": (90, 60), "one/a.png": (50, 70), "two/a.jpg": (333, 20)}
    for name, size in sizes.items():
        picture(name, size)
    Path("one/a.predicted-mask.png").write_text("mine")
    for _ in range(2):  # the first run's pictures are not inputs of the second
        found = predicted(model, "one", "two", out=Path("one"))["predictions"]
        assert {it["path"]: Image.open(it["mask"]).size for it in found} == sizes
    assert Path("one/a.predicted-mask.png").read_text() == "mine"
    assert len([*Path("one").glob("*.predicted*")]) == 1 + 2 * 2 * len(sizes)
    assert [predicted(model, "two")["folder"] for _ in "ab"] == ["predictions", "predictions-2"]


@pytest.mark.parametrize(("applies_exif", "size"), [(True, (200, 900)), (False, (900, 200))])
def test_boxes_are_in_the_pixels_that_the_labels_were_in(tmp_path, applies_exif, size):
    facts = {"applies_exif": applies_exif}
    model = untrained_model(tmp_path / "model", "object_detection", facts=facts)
    [found] = predicted(model, picture("a.jpg", (900, 200), orientation=6))["predictions"]
    assert (found["width"], found["height"]) == size
    assert np.max([it["box"][2:] for it in found["boxes"]], axis=0) == pytest.approx(size, rel=0.3)
    least = found["boxes"][9]["score"]
    [fewer] = predicted(model, "a.jpg", min_score=least)["predictions"]
    assert fewer["boxes"] == found["boxes"][:10]


def test_the_most_common_reading_of_rotated_images_is_kept():
    def decoding(*images):
        return decoding_of(DataIndex("", [ImageItem("", "", "", it) for it in images], []))

    plain, turned = open_image(picture("a.jpg")), open_image(picture("b.jpg", orientation=3))
    assert decoding(plain.as_stored(), turned) == Decoding()
    assert decoding(plain, plain, turned.as_stored()) == Decoding(applies_exif=False)


def test_videos_and_frame_folders_are_found_at_any_depth(tmp_path):
    model = untrained_model(tmp_path / "model", "action_recognition", rgb_seq_length=2)
    for folder in ("in/x/frames_of_a", "in/tao/rgb", "in/tao/u"):
        for number in range(3):
            picture(f"{folder}/{number}.png", seed=number)
    numbered_video(Path("in/b.mp4"), "mpeg4", {}, frames=9)
    result = predicted(model, "in", out=Path("drawn"))
    assert [it["path"] for it in result["predictions"]] == [
        "in/b.mp4",
        "in/tao",
        "in/x/frames_of_a",
    ]
    assert all(Path(it["picture"]).is_file() for it in result["predictions"])
    alone = predicted(model, "in/tao", "in/tao/rgb/0.png")
    assert [it["path"] for it in alone["predictions"]] == ["in/tao"]
    assert "takes videos" in alone["failed"][0]["reason"]


def test_an_older_folder_gets_its_white_level_from_its_data(tmp_path):
    for number in range(12):
        picture(f"data/{'ab'[number % 2]}/{number}.png", white=4095, seed=number)
    dark, plain = picture("dark.png", white=1000), picture("plain.jpg")
    new = untrained_model(tmp_path / "new", "image_classification", facts={"white_level": 4095})
    old = untrained_model(tmp_path / "old", "image_classification", tmp_path / "data", facts={})

    def brightest(model, data=None):
        return TrainedModel(model, data, Observer()).sample(dark).inputs.max()

    assert 30 < brightest(new) == brightest(old) < 64
    moved = Path("data").rename("moved")
    assert brightest(old, moved) == brightest(new)
    result = predicted(old, dark, plain)
    assert [it["path"] for it in result["predictions"]] == ["plain.jpg"]
    assert "level of white is unknown" in result["failed"][0]["reason"]


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("config.yaml", None, "not a folder that `train` wrote"),
        ("config.yaml", "command: [python, train.py]", "your own command"),
        ("result.json", None, "If its training was stopped"),
        ("result.json", "{", "not valid JSON"),
        ("result.json", '{"classes": []}', "no list of `classes`"),
        ("result.json", '{"classes": ["a", "b"]}', "does not fit"),
        ("result.json", '{"classes": ["a"], "white_level": "x"}', "positive number"),
        ("weights.pt", "half", "is damaged"),
    ],
)
def test_a_folder_that_is_no_model_is_explained(tmp_path, file, content, complaint):
    model = untrained_model(tmp_path / "model", "image_classification")
    (model / file).unlink() if content is None else (model / file).write_text(content)
    with pytest.raises(BadInputError, match=complaint):
        predicted(model, picture("a.jpg"))


def test_a_sweeps_folder_leads_to_the_model_in_it(tmp_path):
    Path("sweep").mkdir()
    shutil.move(untrained_model(tmp_path / "train-1", "image_classification"), "sweep")
    with pytest.raises(BadInputError, match="sweep/train-1"):
        predicted(Path("sweep"), "a.jpg")
    assert predicted(Path("sweep/train-1/weights.pt"), picture("a.jpg"))["predictions"]
