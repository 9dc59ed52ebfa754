from dataclasses import replace

import numpy as np
import pytest

from sweeper.base.record import updated
from sweeper.config.options import CacheSettings
from sweeper.data.cache.reader import PixelReader
from sweeper.data.cache.store import CacheStore, Form
from sweeper.data.index import DataRequest
from sweeper.training.cache_plan import CachePlan
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task
from sweeper.workload.cache import cache_access
from sweeper.workload.loop_runner import default_values
from tests.support.commands import wait_for
from tests.support.frame_sets import decoded, write_frame_set

TASK = load_task("action_recognition")
ENTRY_BYTES = 32 * 32 * 3


def ignore(*_):
    pass


@pytest.fixture
def new_cache_plan(tmp_path):
    root = write_frame_set(tmp_path / "data", (40, 40), train=2, val=2, frames=1)
    data = TASK.read_data(DataRequest(root))

    def new_cache_plan(items, room, input_size=28):
        clip = data.train[0]
        clips = [replace(clip, source=replace(clip.source, stamp=str(it))) for it in range(items)]
        knobs = default_values(TASK, data) | {"cache": True, "input_size": input_size}
        access = cache_access(
            CacheSettings(folder=tmp_path / "cache", max_bytes=room * ENTRY_BYTES), root
        )
        return CachePlan(TASK, replace(data, train=clips), knobs, updated(access, since=0), 2)

    return new_cache_plan


def test_probes_do_not_make_a_large_set_look_cached(new_cache_plan, tmp_path):
    for _ in range(3):
        _, forecast = new_cache_plan(items=20_000, room=2000).probe_reader(ignore, tmp_path)
        assert forecast.miss_share == pytest.approx(0.9)


def test_a_size_is_timed_as_if_it_had_the_cache_to_itself(new_cache_plan, tmp_path):
    new_cache_plan(items=8, room=8).fill(ignore)
    cache_plan = new_cache_plan(items=8, room=8, input_size=21)
    reader, forecast = cache_plan.probe_reader(ignore, tmp_path)
    reader.read(cache_plan.train[0], [0])
    assert (forecast.miss_share, reader.take_cost().misses.count) == (0, 0)


@pytest.mark.parametrize(("most_s", "is_filled"), [(0, False), (3600, True)])
def test_a_timing_fills_what_is_missing_if_it_has_the_time(new_cache_plan, most_s, is_filled):
    new_cache_plan(items=4, room=20).fill(ignore)
    (cache_plan := new_cache_plan(items=8, room=20)).fill_if_quick(ignore, most_s)
    assert cache_plan.forecast().is_all_in_ram == is_filled


def test_the_cache_is_its_owners_alone(tmp_path):
    store = CacheStore(CacheSettings(folder=tmp_path))
    store.hold("data", Form((8, 8)))
    store.release()
    assert store.folder.stat().st_mode & 0o077 == 0


def test_idle_cores_fill_what_the_loader_has_not_asked_for(new_cache_plan):
    cache_plan = new_cache_plan(items=8, room=20)
    with cache_plan.filling(ignore) as filling:
        wait_for(lambda: not filling.is_busy(), "the cache to be filled")
    assert cache_plan.forecast().is_all_in_ram


@pytest.mark.parametrize("workers", [0, 1])
def test_an_epoch_that_fills_the_cache_is_not_a_steady_one(tmp_path, workers):
    root = write_frame_set(tmp_path / "data", (40, 40), train=4, val=2, frames=3)
    data, access = TASK.read_data(DataRequest(root)), cache_access(CacheSettings(), root)
    knobs = default_values(TASK, data) | {"backbone": "test_resnet", "input_size": 28}
    knobs |= {"cache": True, "cache_format": "jpeg", "clips_per_video": 1, "workers": workers}
    with CachePlan(TASK, data, knobs, access, cores=1).filling(ignore) as filling:
        trainer = Trainer(TASK, data, knobs, epochs=3, seed=0, reader=filling.reader)
        epochs = [trainer.run_epoch(number) for number in (1, 2)]
        cache = filling.reader.cache
        cache.path_of(TASK.media(data.train[0], knobs, "train")[0]).unlink()
        epochs.append(trainer.run_epoch(3))
    assert [epoch.is_steady for epoch in epochs] == [False, True, False]
    assert [epoch.cache_fill_s > 0 for epoch in epochs] == [True, False, True]
    assert [epoch.split.load.misses.count for epoch in epochs] == [0, 0, 0]


@pytest.mark.parametrize(
    ("changes", "kept"),
    [
        ({"cache_frames": 4}, [1, 4, 7, 10]),
        ({"cache_frames": 1}, [2, 6, 10]),
        ({"cache_frames": 4, "sample_strategy": "consecutive"}, [4, 5, 6, 7]),
        ({"cache_frames": 4, "sample_strategy": "consecutive", "sample_rate": 2}, [2, 4, 6, 8]),
        ({"cache_frames": 8, "sample_strategy": "consecutive", "sample_rate": 3}, [0, 3, 6, 9]),
        ({"cache_frames": 99}, range(12)),
    ],
)
def test_a_clip_keeps_the_frames_that_its_sampling_needs(tmp_path, changes, kept):
    root = write_frame_set(tmp_path, (40, 40), train=2, val=2, frames=12)
    data = TASK.read_data(DataRequest(root))
    knobs = default_values(TASK, data) | {"rgb_seq_length": 3} | changes
    [media] = TASK.media(clip := data.train[0], knobs, "train")
    frames = decoded(media.source, range(media.source.frames), (8, 8))
    assert np.array_equal(frames, decoded(clip.source, kept, (8, 8)))
    if knobs["sample_strategy"] == "consecutive":  # the step is still the one that was asked for
        knobs |= {"input_size": 16}
        sample, _ = TASK.samples(data, knobs, "val", PixelReader()).load(0, np.random.default_rng())
        every, rate = (
            decoded(data.val[0].source, range(12), (18, 18))[:, 1:17, 1:17],
            knobs["sample_rate"],
        )
        assert any(np.array_equal(sample, every[start::rate][:3]) for start in range(12))
        rng = np.random.default_rng(0)
        runs = {tuple(media.source.consecutive(3, rng)) for _ in range(50)}
        assert runs == {(0, 1, 2), (1, 2, 3)}
