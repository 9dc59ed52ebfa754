"""What each method's pick loses (regret), and how much sooner sweeper reaches each peer's front."""

import argparse
import importlib.util
import json
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.search.ours import ABLATIONS, replay_sweeper
from benchmarks.search.peers import PEERS, replay_peer
from benchmarks.search.regret import BUDGETS, long_runs, outcome_of, summarise_regret, with_budget
from benchmarks.search.table import read_table

MISS = 0.9
_DATA = os.environ.get("SWEEPER_TEST_DATA")


def replay(method, table, seed):
    with threadpool_limits(1):
        if method in PEERS:
            return replay_peer(method, table, seed)
        return replay_sweeper(table, seed, None if method == "sweeper" else method)


def pick_outcomes(method, table, seed, budgets):
    """The outcome of a search at each budget, on a table of long runs."""
    tables = [with_budget(table, budget) for budget in budgets]
    if method in PEERS:  # they only stop at their budget, so a shorter search is a longer's start
        finished = replay(method, with_budget(table, max(budgets)), seed)
        return [outcome_of(limited, finished) for limited in tables]
    return [outcome_of(limited, replay(method, limited, seed)) for limited in tables]


def measure_regret(pool, tables, methods, seeds, budgets):
    """Tables without runs of 50 epochs are left out."""
    long_tables = [found for found in map(long_runs, tables) if found]
    outcomes = {}
    for method in methods if long_tables and budgets else ():
        futures = [
            pool.submit(pick_outcomes, method, table, seed, budgets)
            for table in long_tables
            for seed in seeds
        ]
        by_budget = zip(*(future.result() for future in futures), strict=True)
        outcomes[method] = dict(zip(budgets, by_budget, strict=True))
        print("replayed", method, "for regret", file=sys.stderr)
    return summarise_regret(outcomes)


def final_share(table, runs):
    return statistics.median(table.shares(run, [table.budget_s])[0] for run in runs)


def speedup(table, runs, share):
    """The budget over the time at which the median curve reaches `share`; None if it never does."""
    moments_s = np.array(sorted(at for run in runs for at, _ in run if at <= table.budget_s))
    curve = np.median([table.shares(run, moments_s) for run in runs], axis=0)
    reached_s = moments_s[curve >= share - 1e-12]
    return table.budget_s / reached_s[0] if len(reached_s) else None


def summarise(tables, runs, peers, ablations):
    """`runs` holds each seed's result by method and table name."""
    shares = {key: final_share(tables[key[1]], found) for key, found in runs.items()}

    def speedups(method, peer):
        return {it: speedup(tables[it], runs[method, it], shares[peer, it]) for it in tables}

    def mean_speedup(method, peer):
        return statistics.geometric_mean(it or MISS for it in speedups(method, peer).values())

    def mean_share(method):
        return statistics.geometric_mean(max(shares[method, name], 1e-9) for name in tables)

    by_peer = {peer: speedups("sweeper", peer) for peer in peers}
    return {
        "speedup": {peer: mean_speedup("sweeper", peer) for peer in peers},
        "hypervolume": {method: mean_share(method) for method in ("sweeper", *peers)},
        "misses": {peer: [name for name, it in by_peer[peer].items() if not it] for peer in peers},
        "tables": {
            name: {
                "speedup": {peer: by_peer[peer][name] or MISS for peer in peers},
                "hypervolume": {method: shares[method, name] for method in ("sweeper", *peers)},
            }
            for name in tables
        },
        "ablations": {
            method: {
                "speedup": {peer: mean_speedup(method, peer) for peer in peers},
                "hypervolume": mean_share(method),
            }
            for method in ablations
        },
    }


def print_table(figures):
    def line(label, speedups, hypervolume):
        print(f"{label:28}{hypervolume:12.3f}", *(f"{it:7.1f}×" for it in speedups.values()))

    print(f"{'':28}{'hypervolume':>12}", *(f"{peer:>8}" for peer in figures["speedup"]))
    for name, table in figures["tables"].items():
        line(name, table["speedup"], table["hypervolume"]["sweeper"])
    line("Geometric mean", figures["speedup"], figures["hypervolume"]["sweeper"])
    for name, ablation in figures["ablations"].items():
        line(name, ablation["speedup"], ablation["hypervolume"])
    for peer, missed in figures["misses"].items():
        share = figures["hypervolume"][peer]
        print(f"{peer} ends at {share:.3f}. Missed: {', '.join(missed) or 'none'}")


def print_regret(figures):
    if not figures["regret"]:
        print("No regret: it needs runs of 50 epochs.")
        return
    print("Regret, and the pick's epoch time over the table's mean, by budget in trials")
    print(f"{'':16}", *(f"{budget:>15}" for budget in figures["regret"]["sweeper"]))
    for method, regrets in figures["regret"].items():
        times = figures["pick_relative_time"][method]
        cells = (
            f"{regret:.3f} ({times[budget]:.2f}×)" if times[budget] else f"{regret:.3f} (none)"
            for budget, regret in regrets.items()
        )
        print(f"{method:16}", *(f"{cell:>15}" for cell in cells))


def parse_budgets(text):
    budgets = sorted({int(part) for part in text.split(",")})
    if budgets[0] < 1:
        raise argparse.ArgumentTypeError("a budget is at least one trial")
    return budgets


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    default = Path(_DATA) / "curves" if _DATA else None
    parser.add_argument("--tables", type=Path, default=default, required=not default)
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--ablations", default="", help=f"`all`, or of {', '.join(ABLATIONS)}")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--budgets", type=parse_budgets, default=BUDGETS, help="of regret, in mean costs of a trial"
    )
    parser.add_argument("--only", choices=("regret", "front"), help="leave the other part out")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    for name, known in (("peers", PEERS), ("ablations", ABLATIONS)):
        text = getattr(options, name)
        listed = list(known) if text == "all" else [it for it in text.split(",") if it]
        if unknown := set(listed) - set(known):
            parser.error(f"unknown {name}: {', '.join(unknown)}. Choose from {', '.join(known)}.")
        setattr(options, name, listed)
    if "moasha" in options.peers and not importlib.util.find_spec("syne_tune"):
        parser.error(
            "moasha needs Syne Tune: run `make install-bench`, or leave it out of --peers."
        )
    if options.seeds < 1:
        parser.error("--seeds must be at least 1.")
    options.folders = sorted(it.parent for it in options.tables.glob("**/configs.csv"))
    if not options.folders:
        parser.error(f"{options.tables} holds no table (a folder with configs.csv and curves.csv).")
    return options


def measure_fronts(pool, tables, options):
    work = {
        (method, name): [pool.submit(replay, method, table, seed) for seed in range(options.seeds)]
        for method in ("sweeper", *options.peers, *options.ablations)
        for name, table in tables.items()
    }
    runs = {}
    for key, futures in work.items():
        runs[key] = [future.result() for future in futures]
        print("replayed", *key, file=sys.stderr)
    return summarise(tables, runs, options.peers, options.ablations)


def main():
    options = parse_options()
    tables = {folder.name: read_table(folder) for folder in options.folders}
    methods, figures = ("sweeper", *options.peers, *options.ablations), {}
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        if options.only != "regret":
            figures |= measure_fronts(pool, tables, options)
        if options.only != "front":
            seeds = range(options.seeds)
            figures |= measure_regret(pool, tables.values(), methods, seeds, options.budgets)
    if options.json:
        print(json.dumps(figures, indent=2))
        return
    if "hypervolume" in figures:
        print_table(figures)
    if "regret" in figures:
        print_regret(figures)


if __name__ == "__main__":
    main()
