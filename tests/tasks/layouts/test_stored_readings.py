"""A stored sweep or config finds its data as it was read, though it is now read otherwise."""

import numpy as np
import pytest

from sweeper.base.errors import BadInputError
from sweeper.config.config_file import Config, format_config
from sweeper.config.data_options import DataOptions
from sweeper.config.options import SweepRequest
from sweeper.data.index import DataRequest, fingerprint_of
from sweeper.tools.train.setup import set_up_training
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data
from sweeper.workload.loading import read_workload, stored_fingerprint
from sweeper.workload.observer import Observer
from sweeper.workload.request import TrainRequest
from tests.support.image_sets import picture, save, write
from tests.tasks.layouts.test_video_folders import CLASSES, each, make
from tests.tasks.layouts.test_video_lists import video

TASK = load_task("action_recognition")


def read(path, fingerprint=None, manifest=None):
    return read_data(TASK, path, 0, lambda *_: None, None, manifest, fingerprint)


def as_stored(path):
    """The literal reading, once both a resumed sweep and a config have found it."""
    data = TASK.read_data(DataRequest(path, is_stored=True, is_literal=True))
    for manifest in (data.manifest(), None):
        assert read(path, data.fingerprint(), manifest).manifest() == data.manifest()
    assert read(path).fingerprint() != data.fingerprint()
    return data


@pytest.mark.parametrize(
    ("patterns", "classes", "last_name", "frames"),
    [
        (["{c}/x{n}/frames"], CLASSES, "wave/x2/frames", 4),
        (["{c}/x{n}/img_{}.jpg", "{c}/x{n}/flow_x_{}.jpg"], CLASSES, "wave/x2", 8),
        (["videos_{s}/{c}/x{n}.mp4"], ["videos_train", "videos_val"], "videos_val/wave/x2.mp4", 4),
        (["{c}/x{n}.mp4", "{c}/x{n}_depth.mp4"], CLASSES, "wave/x2_depth.mp4", 4),
        (["{c}/{c}_{n}_1.mp4", "{c}/{c}_{n}_2.mp4"], CLASSES, "wave/wave_2_2.mp4", 4),
    ],
)
def test_folders_and_frames(tmp_path, patterns, classes, last_name, frames):
    make(tmp_path, *(name for pattern in patterns for name in each(pattern)))
    data = as_stored(tmp_path)
    assert (data.classes, max(data.manifest())) == (classes, last_name)
    assert {clip.source.frames for clip in data.train} == {frames}


def test_numbers_beside_names_and_split_folders_in_paths(tmp_path):
    make(tmp_path, *each("{s}/x{id}.mp4"))
    write(tmp_path / "l.csv", "\n".join(["path,class,label_name", *each("{s}/x{id}.mp4,{k},{c}")]))
    data = as_stored(tmp_path)
    assert data.classes == ["0", "1", "2"]
    assert any("split was made" in line for line in data.reading)


def test_frame_numbers_that_disagree_with_times(tmp_path):
    for number in range(3):
        video(tmp_path / f"r{number}.mp4", 70)
    rows = [
        f"r{n}.mp4,{it},{20 * k},{20 * k + 20},{k}.0,{k + 1}.0"
        for n in range(3)
        for k, it in enumerate(CLASSES)
    ]
    write(tmp_path / "l.csv", "\n".join(["path,label,start_frame,end_frame,start_s,end_s", *rows]))
    assert [clip.source.first_frame for clip in as_stored(tmp_path).val] == [0, 20, 40]


def test_a_config_is_not_asked_about_a_value_that_looks_void(tmp_path):
    for number in range(4):
        picture(tmp_path / f"images/{number}.jpg")
        save(tmp_path / f"masks/{number}.png", np.resize(np.uint8([0, 1, 9]), (20, 40)))
    task = load_task("segmentation")
    with pytest.raises(BadInputError, match="may mark unlabelled"):
        task.read_data(DataRequest(tmp_path))
    before = task.read_data(DataRequest(tmp_path, 0, DataOptions({"void": ["none"]})))
    data = read_data(task, tmp_path, 0, lambda *_: None, fingerprint=before.fingerprint())
    assert data.manifest() == before.manifest()


def test_an_unread_list_stops_only_data_that_is_new_to_a_config(tmp_path):
    make(root := tmp_path / "data", *each("{c}/x{id}.mp4"))
    before = read(root)
    write(root / "split.json", {"val": each("{c}/x{id}.mp4")[:3]})
    config = Config(
        task="action_recognition", data=root, epochs=1, seed=0, split_seed=0, cores=1, knobs={}
    )
    write(file := tmp_path / "config.yaml", format_config(config))
    for fingerprint in (before.fingerprint(), stored_fingerprint(file, config, False)):
        assert read(root, fingerprint).manifest() == before.manifest()
    for fingerprint in (fingerprint_of({}), stored_fingerprint(file, config, True)):
        with pytest.raises(BadInputError, match=r"skip_files=split\.json"):
            read(root, fingerprint)
    # A resumed sweep gets a reading, so that it can say what has changed.
    assert read(root, fingerprint_of({}), before.manifest()).classes == CLASSES


def test_train_and_diagnose_read_a_stored_configs_data_past_an_unread_list(tmp_path):
    make(root := tmp_path / "data", *each("{c}/x{id}.mp4"))
    before, knobs = read(root), dict(TASK.quick_knobs)
    write(root / "split.json", {"val": each("{c}/x{id}.mp4")[:3]})
    config = Config(
        task="action_recognition", data=root, epochs=1, seed=0, split_seed=0, cores=1, knobs=knobs
    )
    write(file := tmp_path / "config.yaml", format_config(config))

    def set_up(**more):
        asked = SweepRequest(task=str(file), assignments=("batch_size=2",), **more)
        return set_up_training(TrainRequest(workload=asked), Observer())

    setup = set_up()
    assert setup.config.knobs["batch_size"] == 2
    assert setup.runner.summary.fingerprint == before.fingerprint()
    with pytest.raises(BadInputError, match=r"skip_files=split\.json"):
        set_up(data=root)
    diagnosed = read_workload(SweepRequest(task=str(file)), Observer())
    assert diagnosed.data.fingerprint() == before.fingerprint()
