"""The host RAM that a second rank adds, with a data set and with ten times as much."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import train
from benchmarks.loader_ram import BATCH_BYTES, KNOBS, SAMPLES, write_list, write_videos
from tests.support.commands import STAGED


def main():
    added = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        frames, cache = write_videos(folder), ["--cache-dir", folder / "cache"]
        for samples in (SAMPLES, 10 * SAMPLES):
            path = write_list(folder, frames, samples)
            settings = [KNOBS | {"workers": 1, "gpus_per_trial": ranks} for ranks in (1, 2)]
            one, two = (train(STAGED, path, knobs, 2, folder, *cache) for knobs in settings)
            added[samples] = two["peak_ram_bytes"] - one["peak_ram_bytes"]
    growth = added[10 * SAMPLES] - added[SAMPLES]
    print(json.dumps({"second_rank_bytes": added, "growth_bytes": growth}, indent=2))
    return growth > BATCH_BYTES


if __name__ == "__main__":
    sys.exit(main())
