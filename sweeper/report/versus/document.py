"""Two sweeps' fronts and picks, and where they do not compare."""

from typing import Literal, TypedDict

from sweeper.config.knobs import KnobValues
from sweeper.report.outputs.document import SweepOverview, sweep_overview
from sweeper.report.plan import describe_fidelity
from sweeper.report.trial_table import shown_metric
from sweeper.state.front import shown_front
from sweeper.state.likeness import Aspect, spec_differences
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder


class Difference(TypedDict):
    """One way in which the two sweeps differ, and what that makes incomparable."""

    what: Aspect | Literal["fidelity", "hardware"]
    a: str
    b: str
    affects: list[Literal["scores", "times"]]


class FrontTrial(TypedDict):
    """A trial on a front. Its score is as measured."""

    number: int
    metric: float | None
    epoch_time_s: float
    epoch_time_estimated: bool
    knobs: KnobValues


class Side(SweepOverview):
    """One of the two sweeps."""

    hardware: str
    front: list[FrontTrial]


class CompareDocument(TypedDict):
    """`compare --json`. The last two are of B's pick over A's, and null unless they compare."""

    a: Side
    b: Side
    differences: list[Difference]
    scores_compare: bool
    times_compare: bool
    metric_difference: float | None
    speedup: float | None
    plot: str | None


def compare_document(
    one: tuple[SweepFolder, SweepState], other: tuple[SweepFolder, SweepState]
) -> CompareDocument:
    """The comparison, without a plot yet."""
    a, b, found = _side(*one), _side(*other), differences(one[1], other[1])
    scores_compare, times_compare = (
        not any(figure in difference["affects"] for difference in found)
        for figure in ("scores", "times")
    )
    gain = speedup = None
    # Each sweep corrects its pick by its own rivals, so one trial may be stated at two scores.
    if scores_compare and a["measured_metric"] is not None and b["measured_metric"] is not None:
        gain = b["measured_metric"] - a["measured_metric"]
    if times_compare and a["epoch_time_s"] and b["epoch_time_s"]:
        speedup = a["epoch_time_s"] / b["epoch_time_s"]
    return {
        "a": a,
        "b": b,
        "differences": found,
        "scores_compare": scores_compare,
        "times_compare": times_compare,
        "metric_difference": gain,
        "speedup": speedup,
        "plot": None,
    }


def differences(one: SweepState, other: SweepState) -> list[Difference]:
    """All that differs besides the spaces. Another seed alone only adds noise, and affects none."""
    aspects: list[Aspect | Literal["fidelity", "hardware"]] = [
        *spec_differences(one.spec, one.code, other.spec, other.code)
    ]
    if _fidelity(one) != _fidelity(other) and not ("data" in aspects and _alike(one, other)):
        aspects.append("fidelity")
    if one.hardware.slot_description != other.hardware.slot_description:
        aspects.append("hardware")
    found: list[Difference] = []
    for aspect in aspects:
        affects: list[Literal["scores", "times"]] = []
        # Of a part of the data, the seed chooses the items.
        is_other_part = aspect == "seed" and one.fidelity.portions.val < 1
        if aspect not in ("hardware", "seed") or is_other_part:
            affects.append("scores")
        if aspect in ("task", "data", "hardware"):
            affects.append("times")
        a, b = _described(one, aspect), _described(other, aspect)
        found.append({"what": aspect, "a": a, "b": b, "affects": affects})
    return found


def _fidelity(state: SweepState) -> tuple[int, int, int, int]:
    held_out = state.plan.held_out_items if state.plan else 0
    return state.epochs, state.fidelity.train_items, state.val_items, held_out


def _alike(one: SweepState, other: SweepState) -> bool:
    return describe_fidelity(one) == describe_fidelity(other)


def _described(state: SweepState, aspect: str) -> str:
    spec, data = state.spec, state.spec.data
    items = f"{data.train:,} training and {data.val:,} validation items"
    options = "".join(f", {name}={value}" for name, value in data.options.items())
    validated = f", scored on {state.val_items:,} items" if data.is_counted else ""
    return {
        "task": spec.name,
        "code": " ".join(name.rpartition("/")[2] for name in state.code) or spec.name,
        "metric": f"{spec.metric_name} ({spec.goal})",
        "data": f"{data.path or spec.data_name}{f', {items}' if data.is_counted else ''}{options}",
        "split": f"{items}, drawn by seed {spec.seed}",
        "seed": str(spec.seed),
        "fidelity": describe_fidelity(state).removeprefix("on ") + validated,
        "hardware": state.hardware.slot_description,
    }[aspect]


def _side(folder: SweepFolder, state: SweepState) -> Side:
    return {
        **sweep_overview(folder, state),
        "hardware": state.hardware.slot_description,
        "front": [
            {
                "number": point.trial.number,
                "metric": shown_metric(state, point.metric),
                "epoch_time_s": point.epoch_time_s,
                "epoch_time_estimated": point.trial.epoch_time_estimated,
                "knobs": point.trial.knobs,
            }
            for point in shown_front(state)
        ],
    }
