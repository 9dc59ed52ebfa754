"""Does a sweep find the best configuration at the edge of `--max-ram`, and keep inside it?

The whole space is first trained without a limit. That gives each configuration's real peak and
score, the limit that a third of them exceed, and the best that fits.
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import answer
from tests.support.commands import sets

TASK = f"{Path(__file__).with_name('edge_task.py')}:EdgeTask"
SPACE = sets(frames="{low: 1, high: 8}", size="{low: 1, high: 8}", batch_size=100, lr=0.1)
TRIALS, EARLY_TRIALS = 24, 8
BEYOND_TARGET = 0.15


def sweep(folder, *options):
    trials = answer("run", TASK, "--epochs", 2, "--fresh-seeds", 0, *SPACE, *options, cwd=folder)[
        "trials"
    ]
    return {(trial["knobs"]["frames"], trial["knobs"]["size"]): trial for trial in trials}


def limit_for_a_third(peaks):
    """In the widest gap near the two-thirds mark, so that no peak lies on the limit itself."""
    mark = 2 * len(peaks) // 3
    gaps = itertools.pairwise(sorted(peaks)[mark - 4 : mark + 4])
    return sum(max(gaps, key=lambda gap: gap[1] - gap[0])) // 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    with tempfile.TemporaryDirectory() as folder:
        truth = sweep(folder)
        limit = limit_for_a_third([trial["peak_ram_bytes"] for trial in truth.values()])
        fitting = {key: it["metric"] for key, it in truth.items() if it["peak_ram_bytes"] <= limit}
        found, later = [], []
        for seed in seeds:
            trials = sweep(folder, "--max-ram", f"{limit}B", "--trials", TRIALS, "--seed", seed)
            done = [key for key, trial in trials.items() if trial["status"] == "complete"]
            found.append(max(fitting.get(key, 0) for key in done) == max(fitting.values()))
            later += [key not in fitting for key in list(trials)[EARLY_TRIALS:]]
    figures = {
        "space_beyond_limit": 1 - len(fitting) / len(truth),
        "best_found": found,
        "later_attempts_beyond": sum(later) / len(later),
    }
    print(json.dumps(figures, indent=2))
    return not all(found) or figures["later_attempts_beyond"] >= BEYOND_TARGET


if __name__ == "__main__":
    sys.exit(main())
