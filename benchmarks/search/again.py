"""Whether `--from`, with a widened space, reaches a cold start's regret on half the budget.

An earlier sweep searches half of a table: the rows on one side of one knob, both drawn by the seed.
It has the cold start's budget. The space is then widened to the whole table, and a sweep that
starts from the earlier one gets half of that budget. Regret is as in regret.py, on the whole table.
"""

import argparse
import json
import os
import random
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.search.ours import Replay
from benchmarks.search.regret import long_runs, outcome_of, with_budget
from benchmarks.search.table import read_table

BUDGETS = (6, 10, 20)  # of the cold start, in mean costs of a trial
METHODS = ("cold", "from_half", "cold_half", "earlier")


def half_of(table, seed):
    """The rows with the lower or the upper half of one knob's values. None if no knob splits."""
    rng, halves = random.Random(f"{table.name} {seed}"), []
    for name in table.space.swept:
        values = sorted({row[name] for row in table.rows})
        for side in ({*values[: len(values) // 2]}, {*values[len(values) // 2 :]}):
            rows = [number for number, row in enumerate(table.rows) if row[name] in side]
            if len(rows) > 1 and 0.25 <= len(rows) / len(table.rows) <= 0.75:
                halves.append(rows)
    return rng.choice(halves) if halves else None


def regrets(table, seed, budget):
    """Each method's regret, for one table and seed."""
    rows = half_of(table, seed)
    whole, half = with_budget(table, budget), with_budget(table, budget / 2)
    with threadpool_limits(1):
        earlier = Replay(table.only(rows), seed, budget_s=whole.budget_s)
        kept = [(0.0, rows[row]) for at_s, row in earlier.run() if at_s <= whole.budget_s]
        found = {
            "cold": outcome_of(whole, Replay(whole, seed).run()),
            "from_half": outcome_of(half, kept + Replay(half, seed).after(earlier.state).run()),
            "cold_half": outcome_of(half, Replay(half, seed).run()),
            "earlier": outcome_of(whole, kept),
        }
    return {method: outcome.regret for method, outcome in found.items()}


def summarise(runs):
    """The mean regrets, and how far `--from` is behind the cold start, paired by table and seed."""
    gaps = [run["from_half"] - run["cold"] for run in runs]
    error = statistics.stdev(gaps) / len(gaps) ** 0.5 if len(gaps) > 1 else None
    means = {method: statistics.fmean(run[method] for run in runs) for method in METHODS}
    return means | {"gap": statistics.fmean(gaps), "gap_error": error, "runs": len(runs)}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search.again", description=__doc__)
    data = os.environ.get("SWEEPER_TEST_DATA")
    default = Path(data) / "curves" if data else None
    parser.add_argument("--tables", type=Path, default=default, required=not default)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--budgets", type=int, nargs="+", default=BUDGETS)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    folders = sorted(file.parent for file in options.tables.glob("**/configs.csv"))
    tables = [it for it in map(long_runs, map(read_table, folders)) if it and half_of(it, 0)]
    if not tables or options.seeds < 1:
        parser.error("it needs a seed, and a table with runs of 50 epochs.")
    figures = {}
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for budget in options.budgets:
            futures = [
                pool.submit(regrets, table, seed, budget)
                for table in tables
                for seed in range(options.seeds)
            ]
            figures[budget] = summarise([future.result() for future in futures])
    if options.json:
        print(json.dumps(figures, indent=2))
        return
    print(f"Regret on {len(tables)} tables, by the cold start's budget in trials")
    print("budget      cold  --from, half   cold, half  earlier alone   --from less cold")
    for budget, found in figures.items():
        cells = "".join(
            f"{found[it]:{width}.4f}" for it, width in zip(METHODS, (10, 14, 13, 15), strict=True)
        )
        print(f"{budget:6}{cells}   {found['gap']:+.4f} ± {found['gap_error'] or 0:.4f}")


if __name__ == "__main__":
    main()
