import hashlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sweeper.base.errors import BadInputError
from sweeper.base.files import is_private
from sweeper.config.options import SweepRequest
from sweeper.data.media.video_index import open_video
from sweeper.data.resize.shrink import shrink_media
from sweeper.tools.prepare.run import prepare_copy
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data
from sweeper.workload.observer import Observer
from sweeper.workload.request import PrepareRequest
from tests.data.media.test_video import FRAMES, numbered_video, numbers_in
from tests.support.commands import sweeper_json
from tests.support.frame_sets import decoded, write_frame_set

TASK = load_task("action_recognition")


def prepare(data, out, observer=None, **options):
    request = PrepareRequest(
        SweepRequest(task="action_recognition", data=data, assignments=("input_size=28",)),
        out,
        **options,
    )
    return prepare_copy(request, observer or Observer())


def read(path):
    return read_data(TASK, path, 0, lambda *_: None)


def contents(folder):
    files = (it for it in folder.rglob("*") if it.is_file())
    return {it: (it.stat().st_mtime_ns, hashlib.sha256(it.read_bytes()).digest()) for it in files}


@pytest.fixture
def frames(tmp_path):
    root = write_frame_set(tmp_path / "frames", (160, 90), train=4, val=2, frames=3, suffix=".JPG")
    (root / "LICENSE.txt").write_text("terms")
    return root


def test_a_copy_has_the_same_layout_with_room_to_crop_and_the_source_is_untouched(frames, tmp_path):
    before, out = contents(frames), tmp_path / "small ü"
    options = ["--data", frames, "--out", out, "--set", "input_size=28"]
    done = sweeper_json("prepare", "action_recognition", *options, cwd=tmp_path)
    assert (done["shorter_side"], done["written_files"], done["resized_files"]) == (32, 19, 18)
    assert done["estimated_bytes"] == pytest.approx(done["copy_bytes"], rel=0.1)
    with Image.open(out / "val/left/val0/rgb/000002.JPG") as image:
        assert (image.size, image.format) == ((57, 32), "JPEG")
    assert (out / "LICENSE.txt").read_text() == "terms"
    assert [it.name for it in read(out).train] == [it.name for it in read(frames).train]
    assert contents(frames) == before


def test_by_default_it_serves_the_largest_input_of_the_space_if_that_gains(frames, tmp_path):
    with pytest.raises(BadInputError, match="over 90 pixels, so a copy at 256 would gain nothing"):
        prepare_copy(
            PrepareRequest(SweepRequest(task="action_recognition", data=frames), tmp_path / "out"),
            Observer(),
        )


def test_a_dry_run_writes_nothing(frames, tmp_path):
    assert prepare(frames, tmp_path / "out", is_dry_run=True).estimated_bytes > 0
    assert not (tmp_path / "out").exists()


def test_half_a_copy_is_refused_as_data_and_goes_on(frames, tmp_path):
    class Interrupter(Observer):
        def working(self, text):
            if text.startswith("Writing: 5"):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare(frames, out := tmp_path / "out", Interrupter(), workers=1)
    with pytest.raises(BadInputError, match="unfinished copy"):
        read(out)
    assert prepare(frames, out).written_files <= 14
    assert prepare(frames, out).written_files == 0
    assert len(read(out).train) == 4


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mkv", "libx264"),
        ("a.mpg", "mpeg2video"),
        ("a.webm", "libvpx"),
    ],
)
def test_a_video_keeps_its_frames_and_their_times(tmp_path, name, codec):
    numbered_video(source := tmp_path / name, codec, {})
    target = tmp_path / f"small {name}"
    assert shrink_media(source, target, 32)
    video, times_s = open_video(target)
    assert video.size == (32, 32)
    assert np.allclose(times_s, open_video(source)[1])
    assert numbers_in(decoded(video, range(FRAMES), (16, 16))) == list(range(FRAMES))
    assert not shrink_media(target, tmp_path / f"larger {name}", 48)


def test_a_list_of_real_videos_brings_only_what_it_names(real_data, tmp_path):
    videos = sorted((real_data / "action/ucf101_workout5/videos").glob("*/*.avi"))[::30]
    (source := tmp_path / "source").mkdir()
    rows = ["path,label,split,start_s,end_s"]
    for number, video in enumerate(videos):
        shutil.copy(video, source)
        rows.append(f"{video.name},{number % 2},{'val' if number < 2 else 'train'},0.4,1.2")
    (source / "clips.csv").write_text("\n".join(rows[:-1]))
    done = prepare(source / "clips.csv", tmp_path / "out")
    assert (done.source_files, done.resized_files) == (len(videos), len(videos) - 1)
    for old, new in zip(read(source).train, read(done.data).train, strict=True):
        pixels = [decoded(it.source, [0, 19], (8, 8)).astype(int) for it in (old, new)]
        assert np.abs(pixels[0] - pixels[1]).mean() < 5


def test_what_would_lose_or_mix_data_is_refused(frames, tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used/thesis.tex").touch()
    (tmp_path / "link").symlink_to(frames)
    prepare(frames, tmp_path / "other size", shorter_side=20)
    for out, complaint in {
        frames / "small": "overlaps",
        tmp_path / "link": "overlaps",
        tmp_path: "overlaps",
        tmp_path / "used": "not empty",
        tmp_path / "other size": "at --shorter-side 20",
    }.items():
        with pytest.raises(BadInputError, match=complaint):
            prepare(frames, out)
    rows = [f"{it},{it.parent.name},{it.parts[-3]}" for it in frames.glob("[tv]*/*/*")]
    (tmp_path / "absolute.csv").write_text("\n".join(["path,label,split", *rows]))
    with pytest.raises(BadInputError, match="still name the original"):
        prepare(tmp_path / "absolute.csv", tmp_path / "out")


def test_a_copy_stays_usable_when_its_source_has_lost_a_video(frames, tmp_path):
    (frames / "broken link").symlink_to("nowhere")
    prepare(frames, out := tmp_path / "out")
    shutil.rmtree(frames / "train/left/train2")
    with pytest.raises(BadInputError, match=r"no longer has .train/left/train2"):
        prepare(frames, out)
    assert len(read(out).train) == 4


def test_a_copy_of_private_data_is_private_and_its_lists_name_the_copy(frames, tmp_path):
    frames.chmod(0o700)
    (frames / "data.yaml").write_text(f"path: {frames}\nval: {frames}/val\ntest: {frames}-old")
    prepare(frames, out := tmp_path / "small")
    assert out.stat().st_mode & 0o077 == 0
    assert (out / "data.yaml").read_text() == f"path: {out}\nval: {out}/val\ntest: {frames}-old"


@pytest.mark.parametrize(
    ("modes", "expected"), [((0o755, 0o644), False), ((0o750, 0o644), True), ((0o755, 0o640), True)]
)
def test_data_is_private_by_its_own_mode_or_a_folders(modes, expected):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # pytest's own are all private
        (file := Path(folder) / "a.png").touch()
        file.parent.chmod(modes[0])
        file.chmod(modes[1])
        assert is_private([file]) is expected
