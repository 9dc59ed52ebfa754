"""What the index costs: a first and a second command, long recordings, and ten times the clips.

python -m benchmarks.video_index [--only again,long,spans,growth] [--clips N]
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import numpy as np
from PIL import Image

from sweeper.config.data_options import DataOptions
from sweeper.data.index import DataRequest
from sweeper.data.media.video_index import open_video
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data
from tests.support.frame_sets import decoded, write_frame_set
from tests.support.videos import bytes_read, distinct_copy, numbered_video, repeated

MOST_READ_AGAIN, MOST_FOR_LONG, MOST_GROWTH = 0.01, 2.0, 1.5
MINUTE, MINUTES = 1500, 180  # frames, and a long recording's length
TASK = "action_recognition"
REAL_SETS = {
    "action/ucf101_workout5/clips.csv": TASK,
    "classification/flower_photos": "image_classification",
    "segmentation/camvid": "segmentation",
}


def _read(name, path, is_thorough):
    task = load_task(name)
    options = {"void": ["11"]} if path.name == "camvid" else None
    Image.init()  # or importing its plug-ins would count as reading
    started = time.process_time(), bytes_read(), _peak_bytes()
    if is_thorough:
        task.read_data(DataRequest(path, options=DataOptions(options), is_thorough=True))
    else:
        read_data(task, path, 0, lambda *_: None, options)
    return np.subtract((time.process_time(), bytes_read(), _peak_bytes()), started)


def _peak_bytes():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def cost_of_reading(path, task=TASK, is_thorough=False):
    """CPU seconds, bytes read and growth of peak RAM, in a new process as a command has."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_read, task, path, is_thorough).result()


def write_clips(root, original, count):
    content = original.read_bytes()
    for number in range(count):
        distinct_copy(content, root / f"class{number % 10}" / f"{number}.mp4", number)
    return root


def write_hd_video(path):
    """Ten seconds of 1080p H.264 at about 8 Mbit/s."""
    blobs = np.random.default_rng(0).integers(256, size=(54, 96, 3), dtype=np.uint8)
    texture = np.asarray(Image.fromarray(blobs).resize((1920, 1080), Image.Resampling.BICUBIC))
    with av.open(str(second := path.with_stem("second")), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "superfast", "b": "8M"})
        stream.width, stream.height = 1920, 1080
        for number in range(50):
            pixels = np.roll(texture, 7 * number, axis=1) + np.uint8(number)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return repeated(second, path, 5)


def again(scratch, _arguments):
    hd = write_clips(scratch / "hd", write_hd_video(scratch / "hd.mp4"), 40)
    frames = write_frame_set(scratch / "f", (320, 240), train=30, val=10, frames=100, suffix=".jpg")
    sets = {"1080p MP4": (hd, TASK), "JPEG frames": (frames, TASK)}
    if real := os.environ.get("SWEEPER_TEST_DATA"):
        sets |= {name: (Path(real, name), task) for name, task in REAL_SETS.items()}
    shares = []
    for name, (path, task) in sets.items():
        files = (path if path.is_dir() else path.parent).rglob("*")
        total = sum(file.stat().st_size for file in files if file.is_file())
        print(f"{name}, {total / 1e6:.0f} MB")
        for reading in ("thorough", "first", "second"):
            cpu_s, read, _ = cost_of_reading(path, task, reading == "thorough")
            print(f"  {reading}: {cpu_s:.2f} s of CPU, {read / total:.3%} of its bytes", flush=True)
        shares.append(read / total)
    return max(shares) < MOST_READ_AGAIN


def long(scratch, _arguments):
    ratios, rng = [], np.random.default_rng(0)
    for suffix, codec in {
        "mp4": "libx264",
        "mkv": "libx264",
        "ts": "libx264",
        "avi": "mpeg4",
    }.items():
        options = {"g": "25", "sc_threshold": "0" if codec == "libx264" else "1000000000"}
        short = numbered_video(scratch / f"short.{suffix}", codec, options, MINUTE)
        paths = short, repeated(short, scratch / f"long.{suffix}", MINUTES)
        videos, costs = [open_video(path)[0] for path in paths], [[], []]
        for _ in range(300):  # in turn
            for video, times in zip(videos, costs, strict=True):
                first = int(rng.integers(video.frames - 100))
                started = time.process_time()
                decoded(video.part(first, first + 100), [16, 50, 83], (64, 64))
                times.append(time.process_time() - started)
        short_ms, long_ms = (1000 * statistics.mean(times) for times in costs)
        ratios.append(long_ms / short_ms)
        print(f"{suffix}: {short_ms:.1f} ms and {long_ms:.1f} ms, {ratios[-1]:.2f}×", flush=True)
    return max(ratios) <= MOST_FOR_LONG


def write_recordings(root):
    """Eight files of three hours, and a list of 5,000 spans."""
    root.mkdir()
    short = numbered_video(root / ".short.mp4", "libx264", {"g": "25"}, MINUTE)
    content = repeated(short, root / ".long.mp4", MINUTES).read_bytes()
    rows = ["path,label,start_s,end_s"]
    for number in range(8):
        distinct_copy(content, root / f"{number}.mp4", number)
        rows += [f"{number}.mp4,class{at % 5},{17 * at},{17 * at + 4}" for at in range(625)]
    (root / "spans.csv").write_text("\n".join(rows))
    return root


def spans(scratch, _arguments):
    root = write_recordings(scratch / "recordings")
    for reading in ("first", "second"):
        cpu_s, _, grown = cost_of_reading(root)
        print(f"5,000 spans, {reading}: {cpu_s:.1f} s of CPU, {grown / 2**20:.0f} MiB", flush=True)
    return True


def growth(scratch, arguments):
    original, growths = numbered_video(scratch / "clip.mp4", "libx264", {}, 30), []
    counts = arguments.clips // 10, arguments.clips
    roots = [write_clips(scratch / str(count), original, count) for count in counts]
    for reading in ("first", "second"):
        few, many = (cost_of_reading(root) for root in roots)
        growths += [many[at] / few[at] / 10 for at in (0, 2)]
        print(
            f"{reading}: {few[0]:.1f} s and {many[0]:.1f} s of CPU ({growths[-2]:.2f}× a clip), "
            f"{few[2] / 2**20:.0f} and {many[2] / 2**20:.0f} MiB ({growths[-1]:.2f}× a clip)",
            flush=True,
        )
    return max(growths) <= MOST_GROWTH


def main():
    parts = {part.__name__: part for part in (again, long, spans, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--clips", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        met = [parts[name](Path(scratch), arguments) for name in arguments.only.split(",")]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
