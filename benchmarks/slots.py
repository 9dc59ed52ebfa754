"""How busy the search keeps 1 to 8 slots, and how much sooner they reach a hypervolume."""

import argparse
import json
import os
import statistics
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.search.__main__ import speedup
from benchmarks.search.ours import Replay
from benchmarks.search.table import read_table
from sweeper.config.knobs import identity
from tests.support.simulation import Simulation

SLOTS, SHARES = (1, 2, 4, 8), (0.8, 0.9)
LEAST_BUSY = 0.9
MIXED = (
    "{frames: [2, 4, 8, 16, 32], size: [1, 2, 3, 4], lr: {low: 1e-4, high: 1, log: true}, "
    "gpus_per_trial: [1, 2, 4, 8]}"
)


def duplicates(state):
    return len(state.trials) - len({identity(trial.knobs) for trial in state.trials})


def replay_all(tables, slots, seeds):
    """Each count of slots has twice the slot time of the search benchmark, so that it cannot
    simply try a whole table; one slot has that benchmark's budget."""
    runs, states = {}, []
    for table in tables:
        budget_s = table.budget_s * min(1, 2 / slots)
        replays = [Replay(table, seed, slots=slots, budget_s=budget_s) for seed in range(seeds)]
        runs[table.name] = [replay.run() for replay in replays]
        states += [replay.state for replay in replays]
    return runs, states


def sooner(tables, runs, first, share):
    """On the tables where both reach that share of the whole table's hypervolume."""
    pairs = [[speedup(it, found[it.name], share) for found in (runs, first)] for it in tables]
    ratios = [many / one for many, one in pairs if many and one]
    return {"times": statistics.geometric_mean(ratios), "tables": len(ratios)}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.slots", description=__doc__)
    data = os.environ.get("SWEEPER_TEST_DATA")
    parser.add_argument(
        "--tables", type=Path, default=data and Path(data) / "curves", required=not data
    )
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    tables = [read_table(it.parent) for it in sorted(options.tables.glob("**/configs.csv"))]
    figures, first = {}, None
    for slots in SLOTS:
        runs, states = replay_all(tables, slots, options.seeds)
        first, busy = first or runs, [state.busy_fraction for state in states]
        figures[slots] = {
            "busy_fraction": statistics.fmean(busy),
            "least_busy_fraction": min(busy),
            "duplicates": sum(map(duplicates, states)),
            "sooner": {share: sooner(tables, runs, first, share) for share in SHARES},
        }
        print(slots, figures[slots], file=sys.stderr)
    mixed = [
        Simulation(MIXED, slots=8, budget_s=600, epochs=6, seed=seed, baseline={"frames": 8}).run()
        for seed in range(options.seeds)
    ]
    figures["mixed widths"] = {
        "busy_fraction": statistics.fmean(state.busy_fraction for state in mixed),
        "duplicates": sum(map(duplicates, mixed)),
    }
    print(json.dumps(figures, indent=2))
    return any(it["busy_fraction"] < LEAST_BUSY or it["duplicates"] for it in figures.values())


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
