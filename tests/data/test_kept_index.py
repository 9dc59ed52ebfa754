import errno
import os
import shutil

import av
import numpy as np
import pytest

from sweeper.data import kept_index as module
from sweeper.data.index import DataRequest
from sweeper.data.kept_index import index_folder, kept_index, kept_indexes
from sweeper.data.media import packets
from sweeper.training.registry import load_task
from sweeper.workload.data import describe_changes, read_data
from tests.support.frame_sets import write_frame_set
from tests.support.image_sets import picture, read, save, told
from tests.support.videos import bytes_read, distinct_copy, numbered_video

ACTIONS = "action_recognition"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(module, "_TICK_NS", 0)  # these files have only just been written
    monkeypatch.setattr(module, "_COARSE_TICK_NS", 0)


@pytest.fixture
def files(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for name in "abc":
        (folder / name).write_text(name)
    return sorted(folder.iterdir())


def recall(kept, file, opened):
    def content():
        opened.append(file.name)
        return file.read_text()

    assert kept.recall("text", file, [file.stat()], content) == file.read_text()


def opened_by_a_command(files):
    opened = []
    with kept_index(files[0].parent) as kept:
        for file in files:
            recall(kept, file, opened)
    return "".join(opened)


def test_only_what_changed_is_opened(files, monkeypatch):
    assert [opened_by_a_command(files), opened_by_a_command(files)] == ["abc", ""]
    before = files[1].stat()
    while files[1].stat().st_ctime_ns == before.st_ctime_ns:
        files[1].write_text("B")
        os.utime(files[1], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [opened_by_a_command(files[1:]), opened_by_a_command(files)] == ["b", ""]
    monkeypatch.setattr(module, "_readers", lambda: "another decoder")
    assert opened_by_a_command(files) == "abc"


def test_a_file_that_may_still_change_unseen_is_not_kept(files, monkeypatch):
    monkeypatch.setattr(module.time, "time_ns", lambda: files[2].stat().st_ctime_ns)
    for name in ("_TICK_NS", "_COARSE_TICK_NS"):
        monkeypatch.setattr(module, name, 1)
    assert [opened_by_a_command(files[2:]), opened_by_a_command(files[2:])] == ["c", "c"]


@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        (lambda log: log[:-2], "c"),
        (lambda log: log.replace(b'"b"', b'"x"'), "b"),
        (lambda log: np.random.default_rng(0).bytes(3000), "abc"),
        (lambda log: b"", "abc"),
    ],
)
def test_damage_costs_only_the_lines_that_it_hits(files, damage, lost):
    opened_by_a_command(files)
    log = kept_indexes()[0].path
    log.write_bytes(damage(log.read_bytes()))
    assert len(kept_indexes()) == 1
    assert [opened_by_a_command(files), opened_by_a_command(files)] == [lost, ""]


def test_two_commands_add_to_one_log_as_they_go(files):
    with kept_index(files[0].parent) as one, kept_index(files[0].parent) as other:
        for kept, file in zip((one, other, one), files, strict=True):
            recall(kept, file, [])
        assert opened_by_a_command(files) == ""  # so a kill now would lose nothing


def test_a_log_does_not_grow_with_changes(files):
    for length in range(2, 12):
        files[0].write_text("a" * length)
        opened_by_a_command(files)
    assert kept_indexes()[0].path.read_bytes().count(b"\n") <= 2 * len(files)
    assert opened_by_a_command(files) == ""


def test_logs_are_private_listed_and_removable(files, tmp_path):
    opened_by_a_command(files)
    (listed,) = kept_indexes(files[0])
    assert listed.data == str(files[0].parent)
    assert [it.stat().st_mode & 0o077 for it in (listed.path, index_folder())] == [0, 0]
    assert kept_indexes(tmp_path) == []
    listed.remove()
    assert (kept_indexes(), opened_by_a_command(files)) == ([], "abc")


def test_a_log_in_a_folder_that_is_not_ones_own_is_not_read(files, tmp_path):
    opened_by_a_command(files)
    index_folder().symlink_to(index_folder().rename(tmp_path / "elsewhere"))
    assert opened_by_a_command(files) == "abc"


def videos(root):
    root.mkdir()
    content = numbered_video(root / ".mp4", "libx264", {}).read_bytes()
    for number in range(9):  # the last is a copy of the first
        distinct_copy(content, root / "ab"[number % 2] / f"{number}.mp4", number % 8)
    return ACTIONS


def frames(root):
    write_frame_set(root, (64, 48), train=4, val=2, frames=5)
    return ACTIONS


def images(root):
    for number in range(8):
        picture(root / "ab"[number % 2] / f"{number}.png", (64, 64))
    deep = np.random.default_rng(0).integers(4096, size=(64, 64), dtype=np.uint16)
    save(root / "a/deep.png", deep)
    save(root / "a/copy.png", deep)
    return "image_classification"


def masks(root):
    for number in range(8):
        picture(root / "images" / f"{number}.jpg", (64, 64), orientation=3)
        save(root / "masks" / f"{number}.png", np.tri(64, 64, number, dtype=np.uint8))
    return "segmentation"


@pytest.mark.parametrize("write", [videos, frames, images, masks])
def test_a_second_command_reads_no_file_and_finds_the_same(tmp_path, write):
    task = load_task(write(root := tmp_path / "data"))
    first, before = read_data(task, root, 0, lambda *_: None), bytes_read()
    second = read_data(task, root, 0, lambda *_: None)
    assert bytes_read() - before < kept_indexes()[0].used_bytes + 500
    assert first == second == task.read_data(DataRequest(root))


@pytest.mark.parametrize("is_full", [False, True])
def test_a_disk_that_takes_no_log_only_costs_time(tmp_path, monkeypatch, is_full):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    task = images(tmp_path / "data")
    with monkeypatch.context() as patch:
        if is_full:
            patch.setattr(module.os, "write", refuse)
        else:
            (tmp_path / "cache").write_text("not a folder")
        data = read(task, tmp_path / "data")
    assert len(data.train) + len(data.val) == 10
    assert ("no space left" if is_full else "not a directory") in told(data)


def test_a_stored_fingerprint_of_either_kind_matches_until_a_video_changes(tmp_path):
    task = load_task(videos(root := tmp_path / "data"))
    stored = [task.read_data(DataRequest(root, is_thorough=it)) for it in (True, False)]
    assert [len(data.fingerprint()) for data in stored] == [16, 19]

    def now(data):
        return read_data(task, root, 0, lambda *_: None, None, data.manifest(), data.fingerprint())

    assert all(now(data).fingerprint() == data.fingerprint() for data in stored * 2)
    (root / "b/1.mp4").write_bytes(
        (root / "b/1.mp4").read_bytes().replace(b"00000001", b"changed!")
    )
    for data in stored:
        assert describe_changes(data.manifest(), now(data).manifest()) == "1 item changed (b/1.mp4)"


def test_videos_that_are_alike_only_in_their_sample_are_not_copies(tmp_path, monkeypatch):
    monkeypatch.setattr(packets, "WHOLE_UP_TO_BYTES", 0)
    (root := tmp_path / "data").mkdir()
    for label, count in {"a": 100, "b": 80}.items():
        for split, fewer in {"train": 0, "val": 10}.items():
            (root / split / label).mkdir(parents=True)
            numbered_video(root / split / label / f"{split}.avi", "mpeg4", {}, count - fewer)
    shutil.copy(root / "train/a/train.avi", root / "val/a/copy.avi")
    with av.open(root / "val/a/copy.avi") as container:
        second = list(container.demux(video=0))[1]
    content = bytearray((root / "val/a/copy.avi").read_bytes())
    content[second.pos + second.size - 2] ^= 1
    (root / "val/a/edited.avi").write_bytes(content)
    data = read(ACTIONS, root)
    checksums = {item.name: item.checksum for item in (*data.train, *data.val)}
    assert checksums["val/a/edited.avi"] == checksums["train/a/train.avi"]
    assert list(data.skipped) == ["val/a/copy.avi"]
