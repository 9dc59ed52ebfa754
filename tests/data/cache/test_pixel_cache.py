import errno
import fcntl
import multiprocessing
import os
import signal
import time
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from sweeper.config.loading import CacheAccess
from sweeper.config.options import CacheSettings
from sweeper.data.cache import forecast
from sweeper.data.cache.forecast import forecast_cache
from sweeper.data.cache.pixel_cache import PixelCache
from sweeper.data.cache.probe_reader import ProbeReader
from sweeper.data.cache.reader import PixelReader, Window
from sweeper.data.media.frames import FrameFolder, open_frame_folder
from sweeper.data.media.image_file import open_image
from sweeper.data.media.source import MediaSpec
from sweeper.data.media.video_index import open_video
from tests.data.media.test_video import numbered_video
from tests.support.frame_sets import decoded

FORK = multiprocessing.get_context("fork")
SIZE, FRAMES = (24, 16), 5
ENTRY_BYTES = FRAMES * 24 * 16 * 3


def new_folder(path, seed, suffix=".png"):
    path.mkdir(exist_ok=True)
    for number, pixels in enumerate(
        np.random.default_rng(seed).integers(256, size=(FRAMES, 90, 120, 3))
    ):
        Image.fromarray(pixels.astype(np.uint8)).save(path / f"{number}{suffix}")
    return MediaSpec(open_frame_folder(path), SIZE)


@pytest.fixture
def clips(tmp_path):
    return [new_folder(tmp_path / f"clip{seed}", seed) for seed in range(9)]


@pytest.fixture
def new_cache(tmp_path):
    def new_cache(entries=None, data="clips", since=0.0, is_jpeg=False):
        settings = CacheSettings(
            folder=tmp_path / "cache", max_bytes=entries and entries * ENTRY_BYTES
        )
        return PixelCache(CacheAccess(settings=settings, data=data, since=since), is_jpeg)

    return new_cache


def assert_reads_as_decoded(cache, media, frames=(4, 0, 0, 2), is_cached=True):
    reader = PixelReader(cache)
    assert np.array_equal(reader.read(media, frames), decoded(media.source, frames, media.size))
    assert reader.take_cost().misses.count == (not is_cached)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_cached_frames_are_the_decoded_ones(new_cache, tmp_path, suffix):
    media, cache = new_folder(tmp_path / "clip", 0, suffix), new_cache()
    assert_reads_as_decoded(cache, media, is_cached=False)
    assert (cache.fill([media], 1), cache.fill([media], 1)) == (1, 0)
    assert_reads_as_decoded(cache, media)


@pytest.mark.parametrize("cached", [False, True])
def test_a_window_crops_and_mirrors(new_cache, clips, cached):
    new_cache().fill(clips[:cached], 1)
    pixels = PixelReader(new_cache()).read(clips[0], [1, 3], Window(2, 5, 8, 10, is_mirrored=True))
    assert np.array_equal(pixels, decoded(clips[0].source, [1, 3], SIZE)[:, 2:10, 5:15][:, :, ::-1])


def test_parts_of_one_video_are_kept_apart(new_cache, tmp_path):
    numbered_video(tmp_path / "long.mp4", "libx264", {"bf": "3"})
    video, cache = open_video(tmp_path / "long.mp4")[0], new_cache()
    parts = {first: MediaSpec(video.part(first, first + 20), SIZE) for first in (0, 31, 96)}
    cache.fill(list(parts.values()), 2)
    for first, part in parts.items():
        assert_reads_as_decoded(cache, part)
        assert np.array_equal(
            PixelReader(cache).read(part, [0, 19]), decoded(video, [first, first + 19], SIZE)
        )


def test_odd_real_videos_are_cached_as_they_are_decoded(new_cache, real_data):
    paths = sorted((real_data / "action/ucf101_workout5/videos").glob("*/*.avi"))[::12]
    videos, cache = [MediaSpec(open_video(path)[0], SIZE) for path in paths], new_cache()
    assert cache.fill(videos, 2) == 20
    for video in videos:
        assert_reads_as_decoded(cache, video, range(video.source.frames - 1, 0, -17))


def test_another_size_or_an_edited_source_is_not_served_old_pixels(new_cache, tmp_path):
    old, cache = new_folder(tmp_path / "clip", 0, ".bmp"), new_cache()
    cache.fill([old], 1)
    assert not cache.has(MediaSpec(old.source, (16, 24)))
    frame = tmp_path / "clip/2.bmp"
    stat, content = frame.stat(), frame.read_bytes()
    time.sleep(0.02)  # a file's clock is coarse
    frame.write_bytes(content[:1000] + bytes(9000) + content[10_000:])
    os.utime(frame, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert_reads_as_decoded(
        cache, MediaSpec(open_frame_folder(frame.parent), SIZE), is_cached=False
    )


def test_an_entry_that_was_cut_short_is_decoded_and_filled_again(new_cache, clips):
    (cache := new_cache()).fill(clips[:1], 1)
    os.truncate(cache.path_of(clips[0]), 100)
    assert_reads_as_decoded(cache, clips[0], is_cached=False)
    cache.fill(clips[:1], 1)
    assert_reads_as_decoded(cache, clips[0])


def test_what_does_not_fit_is_decoded(new_cache, clips):
    cache = new_cache(entries=3)
    assert cache.fill(clips, 1) == 3
    for number, clip in enumerate(clips):
        assert_reads_as_decoded(cache, clip, is_cached=number < 3)


def test_a_folder_that_cannot_be_made_means_decoding(new_cache, clips, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    cache = new_cache()
    assert cache.fill(clips, 1) == 0
    assert_reads_as_decoded(cache, clips[0], is_cached=False)


@pytest.mark.parametrize("entries", [4, 99])
def test_writers_at_once_share_the_work_and_keep_the_bound(new_cache, clips, entries):
    added = FORK.SimpleQueue()
    writers = [
        FORK.Process(target=lambda: added.put(new_cache(entries).fill(clips, 2))) for _ in range(4)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    cache, fitting = new_cache(entries), min(entries, len(clips))
    assert sum(added.get() for _ in writers) == fitting
    assert [(it.entries, it.used_bytes) for it in cache.store.partitions()] == [
        (fitting, fitting * ENTRY_BYTES)
    ]
    for clip in clips:
        assert_reads_as_decoded(cache, clip, is_cached=cache.has(clip))


def test_no_entry_is_renamed_while_another_writer_could_be_counting(new_cache, clips, monkeypatch):
    cache, rename, renamed = new_cache(), Path.rename, []

    def rename_if_locked(partial, entry):
        with (cache.store.folder / "ledger").open() as ledger, pytest.raises(BlockingIOError):
            fcntl.flock(ledger, fcntl.LOCK_EX | fcntl.LOCK_NB)
        renamed.append(rename(partial, entry))

    monkeypatch.setattr(Path, "rename", rename_if_locked)
    cache.fill(clips[:1], 1)
    assert renamed == [cache.path_of(clips[0])]


@dataclass(frozen=True)
class FatalFolder(FrameFolder):
    def stream(self, indices, size, reading):
        yield from super().stream(indices[:3], size, reading)
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_writer_leaves_nothing_to_read_and_its_room_is_taken_over(new_cache, clips):
    fatal = MediaSpec(FatalFolder(**vars(clips[0].source)), SIZE)
    (writer := FORK.Process(target=new_cache(1).fill, args=([fatal], 1))).start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert_reads_as_decoded(cache := new_cache(1), clips[0], is_cached=False)
    assert cache.fill(clips[:1], 1) == 1
    assert_reads_as_decoded(cache, clips[0])


def test_only_idle_sets_of_earlier_commands_make_way(new_cache, clips):
    (old := new_cache(4, "old")).fill(clips[:4], 1)
    later = time.time() + 9
    assert new_cache(4, "new", since=later).fill(clips[4:6], 1) == 0
    old.store.release()
    assert new_cache(4, "new", since=0).fill(clips[4:6], 1) == 0
    assert new_cache(4, "new", since=later).fill(clips[4:6], 1) == 2
    assert [partition.data for partition in old.store.partitions()] == ["new"]


def test_a_forecast_shares_reads_out_as_the_whole_set_would(new_cache, clips):
    (cache := new_cache(entries=6)).fill(clips[:2], 1)
    found = forecast_cache(cache, clips[:8], clips[8:], cores=1, free_ram_bytes=2 * ENTRY_BYTES)
    assert (found.needed_bytes, found.filled_bytes) == (9 * ENTRY_BYTES, 2 * ENTRY_BYTES)
    shares = found.hit_share, found.disk_share, found.miss_share
    assert shares == pytest.approx((2 / 8, 4 / 8, 2 / 8))
    assert found.fill_s > 0
    cache.fill(clips, 1)
    assert forecast_cache(cache, clips[:8], clips[8:], 1, 0).fill_s == 0


def test_a_probe_reader_misses_as_the_whole_set_would_and_fills_nothing(new_cache, clips):
    (cache := new_cache()).fill(clips[:2], 1)
    reader = ProbeReader(cache, clips[:2], miss_share=2 / 3, disk_share=0, cold_share=0)
    for number in range(30):
        assert reader.read(clips[number % 9], [0, 4]).shape == (2, 16, 24, 3)
    assert reader.take_cost().misses.count == pytest.approx(20, abs=2)
    assert cache.store.partitions()[0].entries == 2


def test_entries_of_changed_files_give_their_room_back(new_cache, clips, tmp_path):
    (old := new_cache(entries=9)).fill(clips, 1)
    old.store.release()
    now = [*clips[:4], *(new_folder(tmp_path / f"clip{it}", 99) for it in range(4, 9))]
    (cache := new_cache(entries=9)).drop_stale(now)
    assert cache.fill(now, 1) == 5


def test_a_damaged_frame_only_keeps_its_clip_out(new_cache, clips):
    frame = clips[0].source.path / "3.png"
    frame.write_bytes(frame.read_bytes()[:99] + frame.read_bytes()[999:])
    assert forecast_cache(new_cache(), clips[:1], clips[1:2], 1, 2**30).fill_s > 0
    assert new_cache().fill(clips, 2) == 8
    assert_reads_as_decoded(new_cache(), clips[0], is_cached=False)


def test_room_is_made_where_locks_work_as_on_nfs(new_cache, clips, monkeypatch):
    flock = fcntl.flock

    def as_on_nfs(file, operation):
        is_read_only = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        if operation & fcntl.LOCK_EX and is_read_only:
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    (old := new_cache(4, "old")).fill(clips[:4], 1)
    old.store.release()
    assert new_cache(4, "new", since=time.time() + 9).fill(clips[4:6], 1) == 2


@pytest.fixture
def video(tmp_path):
    numbered_video(tmp_path / "video.mp4", "libx264", {"bf": "3"})
    return open_video(tmp_path / "video.mp4")[0].part(0, 20)


def filling_reader(cache, media):
    cache.make_room_for(media)
    reader = PixelReader(cache)
    reader.while_filling = lambda: None
    return reader


@pytest.mark.parametrize("width", [16, 12, 10, 9])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_jpeg_frame_is_the_same_from_the_cache_and_without_it(
    new_cache, clips, width, is_mirrored
):
    (cache := new_cache(is_jpeg=True)).fill(clips[:1], 1)
    whole = PixelReader(is_jpeg=True).read(clips[0], [4, 0, 0])
    expected = whole[:, 2:10, 5 : 5 + width][:, :, :: -1 if is_mirrored else 1]
    for reader, misses in ((PixelReader(cache), 0), (PixelReader(is_jpeg=True), 1)):
        window = Window(2, 5, 8, width, is_mirrored)
        assert np.array_equal(reader.read(clips[0], [4, 0, 0], window), expected)
        assert reader.take_cost().misses.count == misses
    error = np.abs(whole.astype(int) - decoded(clips[0].source, [4, 0, 0], SIZE))
    assert 0 < error.mean() < 10


def test_jpeg_entries_take_only_their_own_room_and_keep_the_bound(new_cache, clips):
    large = [replace(clip, size=(120, 90)) for clip in clips]
    raw_entries = large[0].pixel_bytes // ENTRY_BYTES
    cache = new_cache(entries=2 * raw_entries, is_jpeg=True)
    expected_bytes = forecast_cache(cache, large, [], 1, 2**30).needed_bytes / len(large)
    assert 4 <= cache.fill(large, 2) < len(large)
    [partition] = cache.store.partitions()
    assert partition.size == "120×90, JPEG"
    assert partition.used_bytes == cache.store.used_bytes() == sum(map(cache.stored_bytes, large))
    assert partition.used_bytes <= cache.store.max_bytes
    assert partition.used_bytes / partition.entries == pytest.approx(expected_bytes, rel=0.05)


@pytest.mark.parametrize("damage", ["cut", "table", "frame"])
def test_a_damaged_jpeg_entry_is_replaced(new_cache, clips, damage):
    reader = filling_reader(cache := new_cache(is_jpeg=True), clips[:1])
    expected, path = reader.read(clips[0], [0, 4]), cache.path_of(clips[0])
    whole, start = path.read_bytes(), {"table": 8, "frame": 8 * (FRAMES + 1)}.get(damage)
    path.write_bytes(whole[:start] + bytes(16) + whole[start + 16 :] if start else whole[:-9])
    assert np.array_equal(reader.read(clips[0], [0, 4]), expected)
    assert path.read_bytes() == whole


def test_a_reader_fills_what_it_reads_and_tells_that_time_apart(new_cache, clips):
    reader = filling_reader(cache := new_cache(entries=2), clips)
    for is_first in (True, False):
        for clip in clips[:3]:
            assert np.array_equal(reader.read(clip, [1]), decoded(clip.source, [1], SIZE))
        cost = reader.take_cost()
        assert (cost.misses.count, cost.frames_decoded, cost.fill_s > 0) == (1, 1, is_first)
    assert list(map(cache.has, clips[:4])) == [True, True, False, False]


@pytest.mark.parametrize("kind", ["video", "png", "jpg", "image"])
def test_one_decoding_fills_a_sweeps_other_sizes(new_cache, tmp_path, video, kind):
    source = video
    if kind != "video":
        source = new_folder(tmp_path / "clip", 0, ".png" if kind == "png" else ".jpg").source
    if kind == "image":
        source = open_image(tmp_path / "clip/0.jpg")
    cache, enlarged = new_cache(), (200, 200)
    cache.other_sizes = [(8, 8), (20, 12), SIZE, enlarged]
    assert cache.fill([MediaSpec(source, SIZE)], 1) == 1
    for size in cache.other_sizes:
        frames = [0, source.frames - 1]
        assert_reads_as_decoded(cache, MediaSpec(source, size), frames, size != enlarged)


def test_another_selection_from_the_same_folder_evicts_nothing(new_cache, clips, video):
    spans = [MediaSpec(video.part(first, first + 5), SIZE) for first in (0, 5)]
    (old := new_cache()).fill([*clips, *spans], 1)
    old.store.release()
    (cache := new_cache(since=time.time() + 9)).drop_stale([*clips[:2], spans[0]])
    cache.make_room_for([*clips[:2], MediaSpec(video.part(9, 14), SIZE)], is_all=True)
    assert all(map(cache.has, [*clips, *spans]))


def test_older_entries_of_another_selection_give_only_the_room_that_lacks(new_cache, clips):
    new_cache(entries=6).fill(clips[:6], 1)
    for since, added in ((0, 0), (time.time() + 9, 2)):
        cache, wanted = new_cache(entries=6, since=since), clips[5:8]
        assert cache.fill(wanted, 1, missing=cache.make_room_for(wanted, is_all=True)) == added
    assert (sum(map(cache.has, clips[:5])), all(map(cache.has, wanted))) == (3, True)


def test_entries_of_the_first_release_are_counted_and_then_removed(new_cache, clips):
    (cache := new_cache()).fill(clips[:1], 1)
    cache.store.release()
    cache.path_of(clips[0]).rename(cache.path_of(clips[0]).with_name(f"{'0' * 32}.rgb"))
    assert cache.store.partitions()[0].used_bytes == ENTRY_BYTES
    cache.drop_stale(clips)
    assert (cache.store.partitions()[0].used_bytes, cache.store.used_bytes()) == (0, 0)


def test_the_way_to_a_clips_first_frame_is_not_charged_to_every_frame(
    new_cache, clips, monkeypatch
):
    now_s = [0.0]

    class FarClip(FrameFolder):
        def stream(self, indices, size, reading):
            now_s[0] += 5
            for _ in indices:
                now_s[0] += 0.01
                yield np.zeros((*size[::-1], 3), np.uint8)

    monkeypatch.setattr(forecast, "time", SimpleNamespace(perf_counter=lambda: now_s[0]))
    media = MediaSpec(FarClip(**vars(clips[0].source) | {"frames": 300}), SIZE)
    assert forecast_cache(new_cache(), [media], [], 1, 2**30).fill_s == pytest.approx(8)
