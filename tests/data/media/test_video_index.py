import os
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace

import av
import numpy as np
import pytest

from sweeper.data.kept_index import NOTHING_KEPT
from sweeper.data.layouts.opening import open_each
from sweeper.data.media import containers, video_index
from sweeper.data.media.containers import OPEN_VIDEOS
from sweeper.data.media.picture_headers import mpeg4_frames
from sweeper.data.media.source import UnreadableError
from sweeper.data.media.video_index import open_video, video_digest
from tests.support.frame_sets import decoded
from tests.support.videos import FRAMES, bytes_read, numbered_video, numbers_in, repeated

B_FRAMES = {"bf": "3"}
OPEN_GROUPS = {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}
NO_CUTS = {"sc_threshold": "1000000000"}
has_avi_tables = pytest.mark.skipif(
    not hasattr(av.VideoStream, "index_entries"), reason="this PyAV does not show an AVI's index"
)


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(video_index, "WHOLE_UP_TO_BYTES", 0)


def assert_as_thorough(path, monkeypatch=None, without=""):
    """The cheap way finds what the thorough one does, and never calls the function `without`."""
    expected, expected_s = open_video(path, is_thorough=True)
    if without:
        monkeypatch.setattr(video_index, without, lambda *_: pytest.fail(f"called {without}"))
    video, times_s = open_video(path)
    assert replace(video, checksum=expected.checksum) == expected
    assert np.array_equal(times_s, expected_s)
    return video


@pytest.mark.usefixtures("all_are_large")
@pytest.mark.parametrize(
    ("name", "codec", "options", "flags"),
    [
        ("a.mp4", "libx264", B_FRAMES, {}),
        ("a.mov", "libx264", OPEN_GROUPS, {"movflags": "faststart"}),
        ("a.mp4", "libx264", B_FRAMES, {"movflags": "negative_cts_offsets"}),
        ("a.mp4", "libx264", B_FRAMES, {"use_editlist": "0"}),
        pytest.param("a.avi", "mpeg4", {}, {}, marks=has_avi_tables),
        pytest.param("a.avi", "rawvideo", {}, {}, marks=has_avi_tables),
    ],
)
def test_a_plain_file_is_indexed_from_its_table(tmp_path, monkeypatch, name, codec, options, flags):
    path = numbered_video(tmp_path / name, codec, options, **flags)
    assert assert_as_thorough(path, monkeypatch, without="_from_packets").frames == FRAMES


@pytest.mark.usefixtures("all_are_large")
def test_frames_that_an_edit_hides_are_not_counted(tmp_path, monkeypatch):
    whole = numbered_video(tmp_path / "whole.mp4", "libx264", B_FRAMES | {"sc_threshold": "0"})
    cut = repeated(whole, tmp_path / "cut.mp4", 1, early_by=5)
    video = assert_as_thorough(cut, monkeypatch, without="_from_packets")
    assert video.frames == FRAMES - 5
    assert numbers_in(decoded(video, [0, 60], (16, 16))) == [5, 65]


def _cut_off(content):
    return content[: len(content) * 3 // 4]


def _ending_early(content):
    at = content.index(b"elst") + 12
    return content[:at] + (2000).to_bytes(4) + content[at + 4 :]


def _without_keyframe_table(content):
    return content.replace(b"stss", b"free")


@pytest.mark.usefixtures("all_are_large")
@pytest.mark.parametrize(
    ("name", "flags", "change"),
    [
        ("a.mp4", {"movflags": "frag_keyframe"}, bytes),
        ("a.mp4", {"movflags": "faststart"}, _cut_off),
        ("a.mp4", {}, _ending_early),
        ("a.mp4", {}, _without_keyframe_table),
        ("a.avi", {}, _cut_off),
    ],
)
def test_a_table_that_misleads_is_not_believed(tmp_path, name, flags, change):
    codec = "libx264" if name == "a.mp4" else "mpeg4"
    path = numbered_video(tmp_path / name, codec, {"bf": "0"}, **flags)
    path.write_bytes(change(path.read_bytes()))
    video = assert_as_thorough(path)
    assert numbers_in(decoded(video, [video.frames - 3], (16, 16))) == [video.frames - 3]


@pytest.mark.usefixtures("all_are_large")
def test_damaged_tables_give_a_video_or_a_reason(tmp_path):
    path = numbered_video(tmp_path / "a.mp4", "libx264", B_FRAMES)
    content, rng, counts = path.read_bytes(), np.random.default_rng(0), set()
    for at in rng.integers(content.index(b"moov"), len(content), 30):
        path.write_bytes(content[:at] + rng.bytes(1) + content[at + 1 :])
        try:
            counts.add(open_video(path)[0].frames)
        except UnreadableError:
            continue
    assert max(counts) == FRAMES


@pytest.mark.usefixtures("all_are_large")
def test_a_false_keyframe_in_the_table_gives_the_right_frames(tmp_path, monkeypatch):
    path = numbered_video(tmp_path / "a.mp4", "libx264", {"bf": "0", "sc_threshold": "0"})
    content = path.read_bytes()
    at = content.index((25).to_bytes(4), content.index(b"stss"))
    path.write_bytes(content[:at] + (28).to_bytes(4) + content[at + 4 :])
    monkeypatch.setattr(video_index, "_from_packets", None)
    assert numbers_in(decoded(open_video(path)[0], [30, 40], (16, 16))) == [30, 40]


@pytest.mark.parametrize(("codec", "options"), [("mpeg4", NO_CUTS), ("libx264", {})])
def test_an_avi_with_b_frames_is_not_decoded(tmp_path, monkeypatch, codec, options):
    path = numbered_video(tmp_path / "a.avi", codec, B_FRAMES | options)
    assert assert_as_thorough(path, monkeypatch, without="_by_decoding").frames == FRAMES


def test_pictures_that_a_decoder_drops_are_left_to_it(tmp_path):
    with av.open(numbered_video(tmp_path / "a.avi", "mpeg4", B_FRAMES | NO_CUTS)) as container:
        packets = [(bytes(it), it.is_keyframe) for it in container.demux(video=0) if it.size]
    contents, second_key = [it for it, _ in packets], [it for _, it in packets].index(True, 1)
    assert len(mpeg4_frames(contents, b"")) == FRAMES
    assert mpeg4_frames(contents[second_key:], b"") is None  # B-frames without their reference
    assert mpeg4_frames([*contents[:9], b"\xff" * 50, *contents[9:]], b"") is None


@pytest.mark.slow
@pytest.mark.usefixtures("all_are_large")
def test_real_packed_files_are_counted_as_decoding_counts_them(real_data, monkeypatch):
    paths = sorted((real_data / "action/ucf101_workout5/videos").glob("*/*.avi"))
    assert len(paths) == 234
    for path in paths:
        with monkeypatch.context() as patch:
            assert_as_thorough(path, patch, without="_by_decoding")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    with av.open(folder / "noise.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "10", "preset": "ultrafast", "g": "10"})
        stream.width = stream.height = 64
        for pixels in rng.integers(256, size=(50, 64, 64, 3), dtype=np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return repeated(folder / "noise.mp4", folder / "large.mp4", 40)


def test_little_of_a_large_file_is_read(large):
    before = bytes_read()
    assert open_video(large)[0].frames == 2000
    assert bytes_read() - before < large.stat().st_size / 10


def test_a_checksum_goes_by_the_pictures_and_not_the_container(large, tmp_path):
    same = repeated(large, tmp_path / "same.mkv", 1)
    longer = repeated(large.with_stem("noise"), tmp_path / "longer.mp4", 41)
    checksums = [open_video(path)[0].checksum for path in (large, same, longer)]
    assert checksums[0] == checksums[1] != checksums[2]
    assert video_digest(large, NOTHING_KEPT) == video_digest(same, NOTHING_KEPT)


def test_any_edit_to_frames_of_one_size_changes_the_checksum(tmp_path):
    path = numbered_video(tmp_path / "raw.avi", "rawvideo", {}, 200)
    before, content = open_video(path)[0], bytearray(path.read_bytes())
    assert before.file_bytes > video_index.WHOLE_UP_TO_BYTES
    content[content.index(b"movi") + 2 * 64 * 64] ^= 1  # in the second frame
    path.write_bytes(content)
    assert open_video(path)[0].checksum != before.checksum


def test_an_interruption_ends_the_reading_of_other_threads(large):
    started, ended = threading.Event(), []

    def opener(is_endless):
        if not is_endless:
            return started.wait()
        started.set()
        try:
            while True:
                video_digest(large, NOTHING_KEPT)
        except CancelledError:
            return ended.append(True)

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(open_each(opener, [False, True], interrupt))
    assert ended


@pytest.fixture(scope="module", params=["mp4", "mkv", "ts"])
def long(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    short = numbered_video(folder / f"short.{request.param}", "libx264", B_FRAMES)
    return open_video(repeated(short, short.with_stem("long"), 40))[0]


@pytest.fixture
def openings(monkeypatch):
    files, plain = [], av.open
    monkeypatch.setattr(
        av, "open", lambda *its, **rest: files.append(its[0]) or plain(*its, **rest)
    )
    OPEN_VIDEOS.close_all()
    yield files
    OPEN_VIDEOS.close_all()


def gives_right_frames(video, starts):
    clips = ([start, start + 7, start + 30] for start in starts)
    return all(numbers_in(decoded(video, it, (16, 16))) == [n % FRAMES for n in it] for it in clips)


def test_a_long_file_is_opened_once(long, openings):
    assert gives_right_frames(long, [4000, 500, long.frames - 31, 2222, 2222, 2230])
    assert len(openings) == 1
    assert gives_right_frames(long, [0, 3000])


@pytest.mark.usefixtures("openings")
def test_threads_and_forks_do_not_share_an_open_file(long):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda at: gives_right_frames(long, [at]), range(100, 4000, 170)))
    if not (child := os.fork()):
        try:
            os._exit(len(OPEN_VIDEOS._idle) or not gives_right_frames(long, [300, 4500]))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert gives_right_frames(long, [3900])


def test_open_files_are_bounded_and_follow_their_paths(long, openings, tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "_MOST_OPEN_BYTES", 1_500_000)  # two of these
    copies = [replace(long, path=tmp_path / f"{it}{long.path.suffix}") for it in range(3)]
    for copy in copies:
        copy.path.write_bytes(long.path.read_bytes())
        assert gives_right_frames(copy, [1000])
    assert [file.closed for file in openings] == [True, False, False]
    copies[2].path.unlink()
    with pytest.raises(FileNotFoundError):
        gives_right_frames(copies[2], [1000])
