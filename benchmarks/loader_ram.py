"""Host RAM of a real training with ten times the samples, and with four workers against one."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import answer, train
from tests.support.commands import STAGED, sets
from tests.support.frame_sets import write_frame_set

SAMPLES, STARTS = 2000, 200
# The step is slow enough for every worker's queue to fill.
KNOBS = {"rgb_seq_length": 32, "input_size": 56, "batch_size": 128, "cache": True, "step_ms": 0.6}
BATCH_BYTES = 128 * 32 * 56 * 56 * 3
BATCHES_A_WORKER = 3  # that the bound allows; it has two in its queue


def write_videos(folder):
    """One video for validation and one for training, as a copy of that would be left out."""
    write_frame_set(folder / "set", (64, 64), train=1, val=1, frames=STARTS + 2)
    return [next(folder.glob(f"set/{split}/*/*")) for split in ("val", "train")]


def write_list(folder, frames, samples):
    """Each sample is a span of its own, and so an entry of its own in the cache."""
    rows = ["path,label,split,start_frame,end_frame"]
    for number in range(samples + STARTS):
        video, start = divmod(number, STARTS)
        if not (link := folder / f"video{video}").exists():
            link.symlink_to(frames[bool(video)])
        rows.append(f"{link.name},{number % 2},{'train' if video else 'val'},{start},{start + 2}")
    (path := folder / f"{samples}.csv").write_text("\n".join(rows))
    return path


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        frames, cache = write_videos(folder), ["--cache-dir", folder / "cache"]
        lists = {it: write_list(folder, frames, it) for it in (SAMPLES, 10 * SAMPLES)}
        peaks = {
            (samples, workers): train(
                STAGED, path, KNOBS | {"workers": workers}, 2, folder, *cache
            )["peak_ram_bytes"]
            for samples, path in lists.items()
            for workers in (1, 4)
        }
        options = ["--data", lists[SAMPLES], "--budget", "30s", *sets(**KNOBS, workers=4), *cache]
        said_bytes = answer("diagnose", STAGED, *options)["ram"]["at_most_bytes"]
    by_samples = max(peaks[10 * SAMPLES, it] - peaks[SAMPLES, it] for it in (1, 4))
    by_workers = max(peaks[it, 4] - peaks[it, 1] for it in lists)
    figures = {
        "peak_bytes": {
            f"{samples} samples, {workers} workers": peak
            for (samples, workers), peak in peaks.items()
        },
        "growth_with_samples_bytes": by_samples,
        "growth_with_workers_bytes": by_workers,
        "added_batches_in_flight_bytes": 3 * BATCHES_A_WORKER * BATCH_BYTES,
        "diagnosed_at_most_bytes": said_bytes,
    }
    print(json.dumps(figures, indent=2))
    beyond_batches = by_workers - figures["added_batches_in_flight_bytes"]
    return max(by_samples, beyond_batches) > BATCH_BYTES


if __name__ == "__main__":
    sys.exit(main())
