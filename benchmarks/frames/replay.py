"""One simulated sweep of the real planner on the table, judged at the table's highest fidelity.

Of the three recorded seeds, one gives the sweep's first runs and its finalists' higher runs. The
other two give its confirming runs, in turn, and at the highest fidelity the truth. So no run that
the sweep sees is one that judges it.
"""

import statistics
from contextlib import nullcontext
from dataclasses import dataclass
from unittest import mock

from benchmarks.frames.table import (
    BASELINE,
    CONFIGURATIONS,
    EPOCHS,
    FRAMES,
    INPUT_SIZES,
    SEEDS,
    Configuration,
    Table,
)
from sweeper.config.knobs import KnobValues
from sweeper.config.options import DEFAULT_WITHIN
from sweeper.config.plan import Fidelity
from sweeper.config.space import Choice, Space
from sweeper.report.effects.evidence import KnobEvidence
from sweeper.search.schema import KnobSchema
from sweeper.state.events import Score
from sweeper.state.front import default_criteria, default_pick
from sweeper.state.sweep import SweepState
from sweeper.training.registry import load_task
from tests.support.simulation import Simulation, Truth

FREE_LOSS = 0.03  # the most that a configuration may truly lose, to count as no worse
TIME_SCALE = 100  # epochs then take minutes, and a job's fixed costs matter little
# The plan keeps at least 200 items, so with 400 it may choose any share that the table spans.
_TRAIN_ITEMS, _CLASSES = 400, 10


@dataclass(frozen=True)
class Scenario:
    budget_hours: float  # on two slots
    data_fraction: float | None = None  # None leaves it to the plan

    @property
    def name(self) -> str:
        share = f" with --data-fraction {self.data_fraction}" if self.data_fraction else ""
        return f"{self.budget_hours}h{share}"


@dataclass(frozen=True)
class Verdict:
    """What the walk found of one step from the baseline, and what is true of it."""

    seemed_free: bool
    true_loss: float
    loss_interval: tuple[float, float] | None  # as `explain` gives it for the two first runs


@dataclass(frozen=True)
class Outcome:
    pick: Configuration
    true_loss: float  # against the baseline; below zero for a gain
    regret: float  # against the configuration that truly scores most
    speedup: float
    best_speedup: float  # of the configurations that truly lose at most FREE_LOSS
    scored_frames: set[int]
    verdicts: list[Verdict]
    fidelity: Fidelity
    higher_fidelity: Fidelity | None  # None if no finalist ran at one
    data_share: float


def replay(table: Table, scenario: Scenario, seed: int, raises_fidelity: bool = True) -> Outcome:
    """`seed` is the sweep's own, and chooses the recorded seed of its first runs."""
    first = SEEDS[seed % len(SEEDS)]
    others = [recorded for recorded in SEEDS if recorded != first]
    without_raise = mock.patch("sweeper.search.stages.confirm.plan_raise", return_value=None)
    with nullcontext() if raises_fidelity else without_raise:
        state = _sweep(table, scenario, seed, first, others)
    losses = {
        configuration: table.score(BASELINE, others) - table.score(configuration, others)
        for configuration in CONFIGURATIONS
    }
    speedups = {
        configuration: table.epoch_time_s(BASELINE) / table.epoch_time_s(configuration)
        for configuration in CONFIGURATIONS
    }
    point = default_pick(state)
    assert point is not None, "the budget is too short for any trial"
    pick = _configuration(point.trial.knobs)
    scored = [trial for trial in state.trials if trial.status == "complete"]
    return Outcome(
        pick=pick,
        true_loss=losses[pick],
        regret=losses[pick] - min(losses.values()),
        speedup=speedups[pick],
        best_speedup=max(speedups[free] for free, loss in losses.items() if loss <= FREE_LOSS),
        scored_frames={int(trial.knobs["rgb_seq_length"]) for trial in scored},
        verdicts=_verdicts(state, losses),
        fidelity=state.fidelity,
        higher_fidelity=state.higher_fidelity if any(t.higher_score for t in scored) else None,
        data_share=state.train_share,
    )


def _sweep(
    table: Table, scenario: Scenario, seed: int, first: int, others: list[int]
) -> SweepState:
    domains = {"rgb_seq_length": Choice(values=FRAMES), "input_size": Choice(values=INPUT_SIZES)}
    simulation = Simulation(
        space=Space(domains=domains),
        baseline=BASELINE._asdict(),
        budget_s=3600 * scenario.budget_hours,
        data_fraction=scenario.data_fraction,
        sizes=(_TRAIN_ITEMS, table.val_items),
        classes=_CLASSES,
        epochs=EPOCHS[0],
        target_epochs=EPOCHS[-1],
        seed=seed,
        fresh_seeds=len(others),
        noise_allowance=DEFAULT_WITHIN,
        speed_knobs=(),
    )

    def truth(knobs: KnobValues) -> Truth:
        configuration = _configuration(knobs)

        def score(fidelity: Fidelity, run_seed: int, _is_held_out: bool) -> Score:
            is_confirming = run_seed != seed and not simulation.state.is_higher_run(run_seed)
            recorded = others[run_seed % len(others)] if is_confirming else first
            share = fidelity.train_items / _TRAIN_ITEMS
            hits = table.hits(configuration, recorded, share, fidelity.epochs, draw=seed)
            return Score(metric=statistics.fmean(hits), groups=tuple(hits))

        # The table has no curves, so earlier epochs rise evenly to the first run's score.
        last = score(simulation.state.fidelity, seed, False).metric
        return Truth(
            TIME_SCALE * table.epoch_time_s(configuration),
            last,
            curve=tuple(last * epoch / EPOCHS[0] for epoch in range(1, EPOCHS[0])),
            val_time_s=TIME_SCALE * table.val_time_s(configuration),
            score=score,
        )

    task = load_task("action_recognition")
    fixed = {name: knob.default for name, knob in task.all_knobs.items()}
    fixed["backbone"] = "test_resnet"
    schema = KnobSchema(
        {name: task.all_knobs[name] for name in domains},
        relative_cost=lambda knobs: task.relative_cost(fixed | knobs),
    )
    return simulation.run(truth, schema)


def _verdicts(state: SweepState, losses: dict[Configuration, float]) -> list[Verdict]:
    """A step seems free if its first run is within the pick's margin of the anchor's."""
    anchor, margin, evidence = (
        state.anchor,
        default_criteria(state).within or 0,
        KnobEvidence(state),
    )
    if anchor is None or anchor.search_metric is None:
        return []
    return [
        Verdict(
            seemed_free=anchor.search_metric - step.search_metric <= margin,
            true_loss=losses[_configuration(step.knobs)] - losses[_configuration(anchor.knobs)],
            loss_interval=evidence.first_run_interval(anchor, step),
        )
        for step in state.trials
        if step.origin == "step" and step.search_metric is not None
    ]


def _configuration(knobs: KnobValues) -> Configuration:
    return Configuration(int(knobs["rgb_seq_length"]), int(knobs["input_size"]))
