"""When lossy storage is chosen, and that it then holds from the sweep to the training."""

import json

import pytest
import yaml

from sweeper.config.options import CacheSettings
from sweeper.data.cache.entry import RAW, layout_of
from sweeper.data.index import DataRequest
from sweeper.training.cache_plan import CachePlan
from sweeper.training.registry import load_task
from sweeper.workload import lossy
from sweeper.workload.cache import cache_access
from sweeper.workload.data import read_data
from sweeper.workload.loop_runner import default_values
from tests.support.commands import sets, sweeper, sweeper_json
from tests.support.frame_sets import write_frame_set

TASK = load_task("action_recognition")
RAW_BYTES = 10 * 32 * 128 * 128 * 3  # clips, frames, and pixels at input_size 112
JPEG = {"cache_format": "jpeg"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lossy") / "data"
    return write_frame_set(folder, (320, 240), train=6, val=4, frames=32)


@pytest.fixture(scope="module")
def data(root):
    return TASK.read_data(DataRequest(root))


def chosen(data, folder, room_bytes, given=None):
    knobs = default_values(TASK, data) | {"cache": True, "rgb_seq_length": 2} | (given or {})
    settings = CacheSettings(folder=folder, max_bytes=room_bytes)
    space = [knobs | {"input_size": 56, "rgb_seq_length": 1}, knobs | {"input_size": 112}]
    choice = lossy.choose_lossy(TASK, data, space, settings, given or ())
    return choice and choice.knobs


@pytest.mark.parametrize(
    ("room_bytes", "given", "expected"),
    [
        (RAW_BYTES, None, None),
        (RAW_BYTES - 1, None, JPEG),
        (1, None, JPEG | {"cache_frames": 4}),
        (1, {"cache_format": "raw"}, None),
        (1, {"cache_frames": 0}, JPEG),
        (1, JPEG, {"cache_frames": 4}),
    ],
)
def test_the_mildest_storage_that_fits_and_is_allowed_is_chosen(
    data, tmp_path, room_bytes, given, expected
):
    assert chosen(data, tmp_path, room_bytes, given) == expected


def test_frames_that_outgrow_ram_are_compressed_and_all_kept(data, tmp_path, monkeypatch):
    monkeypatch.setattr(lossy, "available_bytes", lambda: 1)
    assert chosen(data, tmp_path, RAW_BYTES) == JPEG


def test_what_is_chosen_does_fit(root, data, tmp_path):
    room_bytes = RAW_BYTES // 16
    knobs = default_values(TASK, data) | {"cache": True, "rgb_seq_length": 2, "input_size": 112}
    knobs |= chosen(data, tmp_path, room_bytes)
    access = cache_access(CacheSettings(folder=tmp_path, max_bytes=room_bytes), root)
    (cache_plan := CachePlan(TASK, data, knobs, access, cores=1)).fill(lambda _: None)
    assert 4 <= knobs["cache_frames"] < 32
    assert cache_plan.forecast().is_all_in_ram


def test_a_mask_is_never_lossy():
    task = load_task("segmentation")
    data = read_data(task, None, 0, lambda *_: None)
    media = task.media(data.train[0], default_values(task, data), "train")
    assert [layout_of(it, is_jpeg=True) is RAW for it in media] == [False, True]


@pytest.mark.slow
def test_a_sweeps_choice_is_said_recorded_and_trained_with(root, tmp_path):
    (tmp_path / "space.yaml").write_text("knobs: {input_size: [56, 112]}")
    knobs = sets(backbone="test_resnet", pretrained=False, clips_per_video=1, rgb_seq_length=2)
    options = "--data", root, "--space", "space.yaml", "--out", "sweep", "--cache-size", "1MiB"
    length = "--trials", 3, "--epochs", 2, "--fresh-seeds", 0
    said = sweeper("run", "action_recognition", *options, *length, *knobs, cwd=tmp_path).stdout
    shown = sweeper_json("show", "sweep", cwd=tmp_path)
    for text in (said, str(shown["notes"]), (tmp_path / "sweep/report.html").read_text()):
        assert "Lossy storage (cache_format=jpeg cache_frames=" in " ".join(text.split())
    config = yaml.safe_load((tmp_path / "sweep/recommended.yaml").read_text())
    [(storage, _)] = {
        (it["knobs"]["cache_format"], it["knobs"]["cache_frames"])
        for it in (*shown["trials"], config)
    }
    assert storage == "jpeg"
    trained = sweeper("train", "sweep", "--as-trial", "--json", cwd=tmp_path)
    assert "Lossy storage" in trained.stderr
    assert json.loads(trained.stdout)["curve"] == shown["trials"][shown["recommended"]]["curve"]
