"""sweeper against a plain Ray Tune and OptunaSearch script: the same data, space, training code,
slots and wall-clock budget, one after the other.

Both are scored on each trial's first run and the median of its epochs, as the plain script has
nothing better.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from sweeper.store.journal import Journal
from tests.support.commands import SWEEPER

REFERENCE_TIME = 1.1


def our_results(folder):
    """(when it finished, metric, epoch time) for each trial, as known at that moment."""
    state, finished = SweepState(), {}
    for entry in Journal(SweepFolder(folder).journal).read_new():
        state.apply(entry)
        for trial in state.trials:
            if trial.search_metric is not None and trial.number not in finished:
                time_s = statistics.median(epoch.train_time_s for epoch in trial.curve)
                finished[trial.number] = (
                    entry.elapsed_s,
                    trial.search_metric,
                    time_s / state.train_share,
                )
    return list(finished.values())


def hypervolume(results, until_s, fastest_s, slowest_s):
    """Over the metric, and log time scaled from the fastest result to the baseline or slower."""
    volume = level = 0.0
    for _, metric, time_s in sorted(
        (it for it in results if it[0] <= until_s), key=lambda it: it[2]
    ):
        place = math.log(time_s / fastest_s) / math.log(slowest_s / fastest_s)
        volume += max(0.0, metric - level) * (REFERENCE_TIME - place)
        level = max(level, metric)
    return volume


def compare(folder):
    plain_file = folder / "plain.jsonl"
    subprocess.run(
        [sys.executable, "-m", "benchmarks.plain_tune", folder, plain_file, str(time.time())],
        check=True,
    )
    state, ours = SweepFolder(folder).read_state(), our_results(folder)
    plain = [json.loads(line) for line in plain_file.read_text().splitlines()]
    times_s = [time_s for *_, time_s in ours + plain] + [state.baseline.epoch_time_s]

    def volume(results, until_s=state.budget_s):
        return hypervolume(results, until_s, min(times_s), max(times_s))

    reached_s = [at_s for at_s, *_ in ours if volume(ours, at_s) >= volume(plain)]
    return {
        "seed": state.spec.seed,
        "hypervolume": {"sweeper": volume(ours), "plain": volume(plain)},
        "finished_trials": {"sweeper": len(ours), "plain": len(plain)},
        "speedup": state.budget_s / min(reached_s) if reached_s else None,
        "busy_fraction": state.busy_fraction,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--epochs", default="8")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="where to keep the sweeps")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.seeds):
            folder = (options.out or Path(scratch)) / f"seed-{seed}"
            settings = ["--data", options.data, "--budget", options.budget, "--seed", str(seed)]
            settings += ["--epochs", options.epochs]
            run = [*SWEEPER, "run", "action_recognition", "--out", folder, *settings]
            subprocess.run(run, stdout=sys.stderr, check=True)
            rows.append(compare(folder))
            print(rows[-1], file=sys.stderr)
    speedup = statistics.geometric_mean(row["speedup"] or 0.9 for row in rows)
    print(json.dumps({"speedup": speedup, "seeds": rows}, indent=2))
    return any(row["hypervolume"]["sweeper"] <= row["hypervolume"]["plain"] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
