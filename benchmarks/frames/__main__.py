"""Do the walk's verdicts and the pick hold in the real run, on a table recorded on real video?

Replays the real planner with the largest configuration as the baseline, with and without the
finalists' runs at a higher fidelity. The truth is the table's highest fidelity, on other seeds.
"""

import argparse
import itertools
import json
from collections import Counter
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from scipy.stats import spearmanr

from benchmarks.frames.replay import FREE_LOSS, Outcome, Scenario, Verdict, replay
from benchmarks.frames.table import CONFIGURATIONS, DATA_SHARES, EPOCHS, FRAMES, SEEDS, Table

# With time enough, the plan takes all the data. The last one keeps trials at the lowest fidelity.
SCENARIOS = (Scenario(0.5), Scenario(1), Scenario(2), Scenario(4), Scenario(2, data_fraction=0.5))


def rank_agreement(table: Table) -> list[dict[str, float]]:
    """Spearman's rho between one seed at each fidelity and the other seeds at the highest.

    The highest fidelity's own figure shows how much of the disagreement is seed noise.
    """

    def rho(seed: int, data_share: float, epochs: int) -> float:
        others = [other for other in SEEDS if other != seed]
        seen = [table.score(config, [seed], data_share, epochs) for config in CONFIGURATIONS]
        truth = [table.score(config, others) for config in CONFIGURATIONS]
        return float(spearmanr(seen, truth).statistic)

    return [
        {
            "data_share": share,
            "epochs": epochs,
            "spearman": _mean(rho(seed, share, epochs) for seed in SEEDS),
        }
        for share, epochs in itertools.product(DATA_SHARES, EPOCHS)
    ]


def pick_figures(outcomes: list[Outcome]) -> dict[str, Any]:
    """Means over sweeps. A pick that is faster than the best free one counts as all of it."""
    raised = [outcome.higher_fidelity for outcome in outcomes if outcome.higher_fidelity]
    picks = Counter("{} frames at {} px".format(*outcome.pick) for outcome in outcomes)
    return {
        "true_loss": _mean(outcome.true_loss for outcome in outcomes),
        "regret": _mean(outcome.regret for outcome in outcomes),
        "share_free": _mean(outcome.true_loss <= FREE_LOSS for outcome in outcomes),
        "speedup": _mean(outcome.speedup for outcome in outcomes),
        "share_of_best_speedup": _mean(
            min(1, outcome.speedup / outcome.best_speedup) for outcome in outcomes
        ),
        "share_with_all_frames": _mean(
            outcome.scored_frames == set(FRAMES) for outcome in outcomes
        ),
        "data_share": _mean(outcome.data_share for outcome in outcomes),
        "share_raised": round(len(raised) / len(outcomes), 3),
        "higher_epochs": _mean(fidelity.epochs for fidelity in raised),
        "picks": dict(picks.most_common()),
    }


def walk_figures(verdicts: list[Verdict]) -> dict[str, Any]:
    free = [verdict for verdict in verdicts if verdict.seemed_free]
    costly = [verdict for verdict in verdicts if not verdict.seemed_free]
    return {
        "steps": len(verdicts),
        "called_free": len(free),
        "share_of_free_that_hold": _mean(verdict.true_loss <= FREE_LOSS for verdict in free),
        "share_of_costly_that_hold": _mean(verdict.true_loss > FREE_LOSS for verdict in costly),
        "interval_coverage": _mean(
            verdict.loss_interval[0] <= verdict.true_loss <= verdict.loss_interval[1]
            for verdict in verdicts
            if verdict.loss_interval
        ),
    }


def measure(table: Table, sweeps: int) -> dict[str, Any]:
    scenarios = {}
    for scenario in SCENARIOS:
        raised, plain = (
            [replay(table, scenario, seed, raises) for seed in range(sweeps)]
            for raises in (True, False)
        )
        scenarios[scenario.name] = {
            "walk": walk_figures([verdict for outcome in raised for verdict in outcome.verdicts]),
            "with_higher_fidelity": pick_figures(raised),
            "without_higher_fidelity": pick_figures(plain),
        }
    highest = {
        "{} frames at {} px".format(*config): {
            "top1": round(table.score(config, SEEDS), 3),
            "epoch_cpu_s": round(table.epoch_time_s(config), 2),
        }
        for config in CONFIGURATIONS
    }
    return {"table": highest, "rank_agreement": rank_agreement(table), "scenarios": scenarios}


def _mean(values: Iterable[float]) -> Any:
    """None if there are no values."""
    listed = list(values)
    return round(fmean(listed), 3) if listed else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=12, help="for each scenario; a multiple of 3")
    print(json.dumps(measure(Table(), parser.parse_args().sweeps), indent=2))


if __name__ == "__main__":
    main()
