"""Do a sweep's epoch times and scores hold when its configurations are trained for real?

Each is trained alone by `sweeper train`, on all the data, three times as long as in the sweep.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from scipy.stats import kendalltau, spearmanr

from benchmarks.commands import answer

LONGER = 3
ERROR_TARGET = 0.15


def measure(sweep, trial, epochs, folder):
    config = folder / f"{trial['number']}.yaml"
    answer("recommend", sweep, "--trial", trial["number"], "-o", config)
    trained = answer("train", config, "--epochs", LONGER * epochs)
    return {
        "trial": trial["number"],
        "estimated": trial["epoch_time_estimated"],
        "epoch_time_s": {"sweep": trial["epoch_time_s"], "train": trained["epoch_time_s"]},
        "metric": {"sweep": trial["metric"], "train": trained["metric"]},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path)
    parser.add_argument("--count", type=int, default=8, help="the front first, then the fastest")
    options = parser.parse_args()
    shown = answer("show", options.sweep)
    trials = [trial for trial in shown["trials"] if trial["status"] == "complete"]
    trials.sort(key=lambda it: (it["number"] not in shown["front"], it["epoch_time_s"]))
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            measure(options.sweep, trial, shown["epochs"], Path(folder))
            for trial in trials[: options.count]
        ]
    errors = [abs(it["epoch_time_s"]["sweep"] / it["epoch_time_s"]["train"] - 1) for it in rows]
    scores = [[row["metric"][where] for row in rows] for where in ("sweep", "train")]
    figures = {
        "data_fraction": shown["plan"]["data_fraction"],
        "median_time_error": statistics.median(errors),
        "largest_time_error": max(errors),
        "spearman": spearmanr(*scores).statistic,
        "kendall": kendalltau(*scores).statistic,
    }
    print(json.dumps(figures | {"configurations": rows}, indent=2))
    return figures["median_time_error"] > ERROR_TARGET


if __name__ == "__main__":
    sys.exit(main())
