"""How much sooner sweeper reaches the front that each peer has at the end of its budget."""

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
from benchmarks.search.table import read_table

MISS = 0.9
_DATA = os.environ.get("SWEEPER_TEST_DATA")


def replay(method, table, seed):
    with threadpool_limits(1):
        if method in PEERS:
            return replay_peer(method, table, seed)
        return replay_sweeper(table, seed, None if method == "sweeper" else method)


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
        return {
            name: speedup(it, runs[method, name], shares[peer, name]) for name, it in tables.items()
        }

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


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    default = Path(_DATA) / "curves" if _DATA else None
    parser.add_argument("--tables", type=Path, default=default, required=not default)
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--ablations", default="", help=f"`all`, or of {', '.join(ABLATIONS)}")
    parser.add_argument("--seeds", type=int, default=10)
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
    options.folders = sorted(it.parent for it in options.tables.glob("**/configs.csv"))
    if not options.folders:
        parser.error(f"{options.tables} holds no table (a folder with configs.csv and curves.csv).")
    return options


def main():
    options = parse_options()
    tables = {folder.name: read_table(folder) for folder in options.folders}
    runs = {}
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        work = {
            (method, name): [pool.submit(replay, method, table, it) for it in range(options.seeds)]
            for method in ("sweeper", *options.peers, *options.ablations)
            for name, table in tables.items()
        }
        for key, futures in work.items():
            runs[key] = [future.result() for future in futures]
            print("replayed", *key, file=sys.stderr)
    figures = summarise(tables, runs, options.peers, options.ablations)
    if options.json:
        print(json.dumps(figures, indent=2))
    else:
        print_table(figures)


if __name__ == "__main__":
    main()
