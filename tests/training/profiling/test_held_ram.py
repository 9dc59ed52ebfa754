from dataclasses import replace
from pathlib import Path

import pytest

from sweeper.data.media.source import MediaSpec
from sweeper.data.media.video import VideoFile
from sweeper.training.profiling.held_ram import open_video_bytes

MIB = 2**20


def clips(files, frames, each=5):
    clip = VideoFile(Path(), 100, (1280, 720), 0, "", "", b"", file_frames=frames)
    paths = [Path(f"{number}.mp4") for number in range(files) for _ in range(each)]
    return [MediaSpec(replace(clip, path=path), (64, 64)) for path in paths]


@pytest.mark.parametrize(
    ("files", "frames", "expected_mib"),
    [(0, 300, 0), (100, 300, 0), (2, 270_000, 78), (100, 270_000, 384)],
)
def test_only_long_files_are_kept_open_and_each_counts_once(files, frames, expected_mib):
    assert open_video_bytes(clips(files, frames)) // MIB == expected_mib
