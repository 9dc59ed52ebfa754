"""The bias of the pick's stated score and gain, and how often their intervals hold the truth.

    python -m benchmarks.headline [--sweeps N] [--json]

Sweeps are simulated down to the validation item. A run gets an item right if its configuration's
ability outweighs the item's difficulty, which all runs share, an effect of that configuration on
that item, which lasts over seeds, and the run's own noise. The truth is the accuracy over all
items and seeds.
"""

import argparse
import json
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeper.config.options import DEFAULT_WITHIN
from sweeper.config.plan import Plan
from sweeper.config.space import Range, Space
from sweeper.config.spec import DataSummary, SweepSpec
from sweeper.report.statistics.estimate import Estimate, PickEstimator
from sweeper.state import events
from sweeper.state.front import default_criteria, default_pick
from sweeper.state.hardware import Hardware
from sweeper.state.sweep import SweepState

Array = NDArray[np.float64]
Rng = np.random.Generator

ITEM_COUNTS = (30, 150, 1000)
_HELD_OUT_FROM = 400
_GROUPS = 200


@dataclass(frozen=True)
class Noise:
    """Standard deviations on the probit scale."""

    difficulty: float = 1.0  # of an item, for every run
    fit: float = 0.6  # of a configuration on an item, for every seed
    seed: float = 0.5  # of one run on an item
    whole_run: float = 0.04  # of one run on all items alike: about 0.01 in accuracy

    @property
    def total(self) -> float:
        return math.hypot(self.difficulty, self.fit, self.seed, self.whole_run)


def _few_near_the_top(rng: Rng, count: int) -> Array:
    accuracies = rng.uniform(0.35, 0.7, count)
    accuracies[rng.choice(count, 5, replace=False)] = rng.normal(0.8, 0.01, 5)
    return accuracies


def _baseline_ahead(rng: Rng, count: int) -> Array:
    return np.append(0.8, rng.uniform(0.65, 0.77, count - 1))


# The true accuracy of each configuration. The first is the baseline.
TRUTHS: dict[str, Callable[[Rng, int], Array]] = {
    "all alike": lambda rng, count: np.full(count, 0.7),
    "a few near the top": _few_near_the_top,
    "well spread": lambda rng, count: rng.uniform(0.3, 0.85, count),
    "baseline ahead": _baseline_ahead,
}


class _Items:
    """A sample of validation items, on which any configuration can be run."""

    def __init__(self, rng: Rng, count: int, accuracies: Array, noise: Noise) -> None:
        self._rng, self._noise = rng, noise
        abilities = noise.total * np.array([*map(statistics.NormalDist().inv_cdf, accuracies)])
        fits = rng.normal(0, noise.fit, (len(accuracies), count))
        self._margins = abilities[:, None] + fits - rng.normal(0, noise.difficulty, count)

    def score(self, trial: int, run_luck: float) -> events.Score:
        margins = self._margins[trial]
        is_right = margins + run_luck + self._rng.normal(0, self._noise.seed, len(margins)) > 0
        group_of = np.arange(len(margins)) % _GROUPS
        groups = np.bincount(group_of, is_right) / np.bincount(group_of)
        return events.Score(metric=float(is_right.mean()), groups=tuple(groups.tolist()))


def simulated_sweep(
    rng: Rng, accuracies: Array, items: int, noise: Noise, finalists: int, fresh_seeds: int
) -> SweepState:
    """Every trial runs once, and the best `finalists` run again. The baseline is the slowest."""
    held_out = items // 2 if items >= _HELD_OUT_FROM else 0
    searched = _Items(rng, items - held_out, accuracies, noise)
    confirming = _Items(rng, held_out, accuracies, noise) if held_out else searched
    times_s = np.append(100.0, np.exp(rng.uniform(0, math.log(100), len(accuracies) - 1)))
    state = SweepState()

    def record(*happened: events.Event) -> None:
        for event in happened:
            state.apply(events.Entry(at=0, elapsed_s=0, event=event))

    def train(trial: int, seed: int | None) -> None:
        run_luck = rng.normal(0, noise.whole_run)
        first, score = searched.score(trial, run_luck), None
        if seed is not None or trial == 0:
            score = confirming.score(trial, run_luck) if held_out else first
        record(*_run(state.job_count, trial, seed, float(times_s[trial]), first, score))

    record(*_opening(items, held_out))
    for trial in range(len(accuracies)):
        record(events.TrialProposed(trial=trial, knobs={"id": trial}, drawn={"id": trial}))
        train(trial, None)
    ranked = sorted(state.trials, key=lambda it: (-it.curve[-1].metric, it.epoch_time_s))
    for finalist in ranked[:finalists]:
        for seed in range(fresh_seeds):
            train(finalist.number, 1000 + seed)
    return state


def _opening(items: int, held_out: int) -> Iterator[events.Event]:
    data = DataSummary(
        path=None,
        layout="",
        classes=("a", "b"),
        train=1000,
        val=items,
        train_by_class=(1000,),
        val_by_class=(items,),
        chance=0.1,
        fingerprint="",
    )
    yield events.SweepCreated(
        spec=SweepSpec(
            id="headline",
            task="simulated",
            metric_name="top1",
            data=data,
            space=Space(domains={"id": Range(low=0, high=1000)}),
            baseline={"id": 0},
            epochs=1,
            seed=0,
            within=DEFAULT_WITHIN,
            noise_allowance=DEFAULT_WITHIN,  # as in a sweep without --within
            weights={},
            versions={},
        )
    )
    hardware = Hardware(device="cpu", cpu_name="cpu", slots=((0,),))
    yield events.RunStarted(hardware=hardware, budget_s=3600)
    yield events.BudgetPlanned(
        plan=Plan(
            train_items=1000,
            val_items=items - held_out,
            held_out_items=held_out,
            usual_epoch_time_s=10,
            expected_trials=30,
            reserve_s=0,
        )
    )


def _run(
    job: int,
    trial: int,
    seed: int | None,
    time_s: float,
    searched: events.Score,
    confirmed: events.Score | None,
) -> Iterator[events.Event]:
    epoch = events.Epoch(
        number=1,
        metric=searched.metric,
        groups=searched.groups,
        score=confirmed,
        train_loss=None,
        train_time_s=time_s,
        data_wait_s=0,
        val_time_s=0,
        precision=None,
        is_steady=True,
    )
    kind: events.JobKind = "train" if seed is None else "retrain"
    yield events.JobStarted(job=job, trial=trial, kind=kind, seed=seed)
    yield events.EpochFinished(job=job, epoch=epoch, device_name="cpu")
    yield events.JobEnded(job=job, outcome="done")


def measure(
    truth: str, items: int, sweeps: int, noise: Noise, retrains: bool = True, seed: int = 0
) -> dict[str, dict[str, float]]:
    """The pick's `score` and `gain`, each `before` and `after` the correction.

    Gains are those of the sweeps whose pick is not the baseline.
    """
    rng = np.random.default_rng([seed, items, list(TRUTHS).index(truth)])
    outcomes: dict[str, list[tuple[Estimate, float]]] = {}
    for _ in range(sweeps):
        accuracies = TRUTHS[truth](rng, int(rng.integers(10, 41)))
        finalists, fresh_seeds = int(rng.integers(2, 5)), int(rng.integers(1, 4))
        state = simulated_sweep(rng, accuracies, items, noise, finalists * retrains, fresh_seeds)
        pick = default_pick(state)
        assert pick is not None
        true_score = accuracies[pick.trial.number]
        for when, criteria in (("before", None), ("after", default_criteria(state))):
            headline = PickEstimator(state, pick, criteria)
            outcomes.setdefault(f"score {when}", []).append((headline.score(), true_score))
            if pick.trial.number and (gain := headline.gain_over(state.trials[0])):
                outcomes.setdefault(f"gain {when}", []).append((gain, true_score - accuracies[0]))
    return {name: _summary(found) for name, found in outcomes.items()}


def _summary(outcomes: list[tuple[Estimate, float]]) -> dict[str, float]:
    errors = np.array([estimate.value - true for estimate, true in outcomes])
    spans = [(found.interval, true) for found, true in outcomes if found.interval]
    return {
        "sweeps": len(outcomes),
        "bias": float(errors.mean()),
        "bias_error": float(errors.std() / math.sqrt(len(errors))),
        "rmse": math.sqrt((errors**2).mean()),
        "coverage": sum(span.low <= true <= span.high for span, true in spans) / len(outcomes),
        "width": statistics.fmean(span.high - span.low for span, _ in spans),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sweeps", type=int, default=1000, help="for each truth and size")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-retraining", action="store_true", help="as with --fresh-seeds 0")
    for name, default in vars(Noise()).items():
        parser.add_argument(f"--{name.replace('_', '-')}-noise", type=float, default=default)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    noise = Noise(**{name: getattr(options, f"{name}_noise") for name in vars(Noise())})
    rows: list[dict[str, Any]] = []
    for items in ITEM_COUNTS:
        for truth in TRUTHS:
            retrains = not options.no_retraining
            found = measure(truth, items, options.sweeps, noise, retrains, options.seed)
            rows.append({"items": items, "truth": truth, **found})
            if not options.json:
                print(f"{items:>5} {truth:<19}", *map(_cell, ("score", "gain"), [found] * 2))
    if options.json:
        print(json.dumps(rows, indent=1))


def _cell(figure: str, found: dict[str, dict[str, float]]) -> str:
    before, after = found[f"{figure} before"], found[f"{figure} after"]
    return (
        f"| {figure}: bias {before['bias']:+.3f} -> {after['bias']:+.3f}, "
        f"covered {before['coverage']:.1%} -> {after['coverage']:.1%}, "
        f"rmse {before['rmse']:.3f} -> {after['rmse']:.3f}"
    )


if __name__ == "__main__":
    main()
