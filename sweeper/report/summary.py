"""A sweep's setting, progress and notable trials, alike in the terminal, the page and MLflow."""

from collections.abc import Callable, Iterable, Sequence

from sweeper.base.text import counted, some_of
from sweeper.base.units import format_duration
from sweeper.config.knobs import KnobValues, format_knobs, format_value
from sweeper.config.secrets import shown_arguments
from sweeper.config.space import Choice
from sweeper.config.spec import NO_AMP_NOTICE
from sweeper.report.plan import describe_share
from sweeper.state.front import (
    default_pick,
    eligible_points,
    overruled,
    shown_front,
    standing_points,
)
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

ROLES = ("front", "pick", "baseline", "stand_in")
FEW_SAMPLES = 20  # for validation


def setting(state: SweepState, expected: KnobValues | None = None) -> list[str]:
    """What all trials share, in lines: the data or the command, the slots and the fixed knobs.

    Until there is a trial, the knobs are the `expected` ones.
    """
    spec, data, hardware = state.spec, state.spec.data, state.hardware
    shared = state.baseline.knobs if state.baseline else expected or spec.baseline
    unvaried = shared.keys() - varied_knobs(state)
    classes = f"{len(data.classes)} classes, " if len(data.classes) > 1 else ""
    fixed = format_knobs(shared, [name for name in spec.baseline if name in unvaried])
    is_seeded = spec.command is None or "seed" in spec.command.placeholders
    common = ", ".join(filter(None, [f"seed {spec.seed}" if is_seeded else "", fixed]))
    return [
        f"Command: {shown_arguments(spec.command.arguments)}"
        if spec.command
        else f"Data: {data.path or 'generated'} ({classes}{data.train:,} for "
        f"training, {data.val:,} for validation)",
        *(
            f"Slots{node.name and f' on {node.name}'}: {len(node.slots)}, "
            f"each {node.slot_description}"
            for node in hardware.by_name.values()
        ),
        *([f"Every trial: {common}"] if common else []),
    ]


def progress(state: SweepState) -> str:
    """Whether and why the sweep has ended, its trials by status, and the budget spent."""
    ended = state.ended
    detail = ended.detail if ended else ""
    why = f"trial after trial failed alike ({detail})"
    if ended and ended.reason == "no_result":
        why = "no result was found in the command's output"
    headline = {
        None: "Running" if state.phase == "running" else "Interrupted",
        "budget": "Finished",
        "space": "Finished: no configuration is left to try",
        "trials": "Finished: all the trials asked for have run",
        "nothing_fits": f"Finished: no trial fits the budget ({detail})",
        "stopped": "Stopped",
        "cluster_lost": "Stopped, because every node with slots was lost",
        "disk_full": f"Stopped, because the disk is full or cannot be written to ({detail})",
        "failing": f"Given up, because {why}",
    }[ended.ending if ended else None]
    if state.ablation:
        headline = f"Measuring {state.ablation.knob}"
    statuses = [trial.status for trial in state.trials]
    counts = ", ".join(f"{statuses.count(status):,} {status}" for status in dict.fromkeys(statuses))
    spent_s, budget_s = budget_use(state)
    ablations_s = state.ablations.spent_s
    measuring = f", and {format_duration(ablations_s)} of measuring knobs" if ablations_s else ""
    return (
        f"{headline}. {counted(len(statuses), 'trial')}{f' ({counts})' if counts else ''} in "
        f"{format_duration(spent_s)} of {format_duration(budget_s)}{measuring}."
    )


def budget_use(state: SweepState) -> tuple[float, float]:
    """The seconds spent and the budget, without the time of ablations that have ended."""
    return state.elapsed_s - state.ablations.spent_s, state.budget_s - state.ablations.spent_s


def score_name(state: SweepState) -> str:
    """The metric's name with its fidelity, for an axis or a heading."""
    name = f"{state.spec.metric_name} after {counted(state.epochs, 'epoch')}"
    if state.train_share < 1:
        name += f" on {describe_share(state, state.fidelity)}"
    return name + (" (lower is better)" if state.spec.goal == "minimize" else "")


def is_repeated(state: SweepState, trial: Trial) -> bool:
    """Whether it was trained again. The anchor's first run counts as confirming, but not here."""
    return any(seed != state.spec.seed for seed in trial.confirmed)


def scores_by_epoch(trial: Trial) -> list[float | None]:
    """A trial's learning curve, with None for an epoch that was not validated."""
    return [epoch.metric if epoch.is_scored else None for epoch in trial.curve]


def untrained_values(state: SweepState) -> str | None:
    """A sentence that names the listed values which the front says nothing about."""
    listed = values_outside(state, [trial for trial in state.trials if trial.curve])
    return f"No trial was trained with {listed}." if listed else None


def values_outside(state: SweepState, trials: Sequence[Trial]) -> str:
    """The listed values of learning knobs that none of `trials` has. Empty without trials."""
    # The note is all that a journal holds of whether its machine had mixed precision.
    left_out = {*state.spec.speed_knobs, *(["amp"] if NO_AMP_NOTICE in state.spec.notes else [])}
    missing = {
        name: [
            format_value(value)
            for value in domain.values
            if not any(value in (trial.knobs[name], trial.drawn[name]) for trial in trials)
        ]
        for name, domain in state.spec.space.domains.items()
        if isinstance(domain, Choice) and domain.size > 1 and name not in left_out
    }
    return "; ".join(
        f"{name} {some_of(values, 5)}" for name, values in missing.items() if values and trials
    )


def varied_knobs(state: SweepState) -> list[str]:
    """The knobs that tell this sweep's trials apart."""
    spec, open_knobs = state.spec, state.spec.open_knobs
    return [
        name
        for name in spec.space.domains
        if name in open_knobs
        # A fixed knob may still be canonicalised apart, as is a size that is worked out.
        or any(trial.knobs[name] != state.trials[BASELINE].knobs[name] for trial in state.trials)
    ]


def front_trials(state: SweepState) -> list[Trial]:
    """The front's trials, fastest first, then the stand-in and the baseline if they are off it."""
    trials = [point.trial for point in shown_front(state)]
    trials += filter(None, [state.anchor, state.baseline])
    return list({trial.number: trial for trial in trials}.values())


def roles_of(state: SweepState) -> dict[int, list[str]]:
    """Each trial's `ROLES`, by its number."""
    roles = {point.trial.number: ["front"] for point in shown_front(state)}
    if pick := default_pick(state):
        roles[pick.trial.number].append("pick")
    if state.baseline:
        roles.setdefault(state.baseline.number, []).append("baseline")
    if stand_in := stand_in_of(state):
        roles.setdefault(stand_in.number, []).append("stand_in")
    return roles


def stand_in_of(state: SweepState) -> Trial | None:
    """The smaller trial that is compared with while the user's own baseline has no score."""
    anchor = state.anchor
    return anchor if anchor and not anchor.is_baseline else None


def set_aside(state: SweepState) -> dict[int, str]:
    """Why finished trials may not lead, by their numbers: `overruled` or `unconfirmed`."""
    standing = {point.trial.number for point in standing_points(state)}
    beaten = {trial.number for trial in overruled(state)}
    return {
        number: "overruled" if number in beaten else "unconfirmed"
        for point in eligible_points(state)
        if (number := point.trial.number) not in standing
    }


def trial_names(state: SweepState) -> Callable[[Trial], str]:
    """A function that names a trial with its roles: `Trial 3 (pick)`."""
    roles = roles_of(state)

    def name(trial: Trial) -> str:
        own = [role for role in roles.get(trial.number, ()) if role != "front"]
        return f"Trial {trial.number}" + (f" ({format_roles(own)})" if own else "")

    return name


def format_roles(roles: Iterable[str]) -> str:
    """A trial's roles as a table shows them. That the pick is on the front goes without saying."""
    return ", ".join(roles).replace("front, pick", "pick").replace("_", "-")
