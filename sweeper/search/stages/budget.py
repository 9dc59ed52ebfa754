"""Planning a budget: the highest fidelity at which the anchor and its walk fit.

The data share gives way first, down to a floor for each class; then that floor; then the epochs,
unless the user has fixed them. The lowest is the least at which a model can learn anything.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sweeper.base.record import updated
from sweeper.config.knobs import KnobValues
from sweeper.config.plan import Fidelity, Plan, Portions, kept_in_all
from sweeper.config.ranks import ranks_of
from sweeper.config.variation import is_batch_size
from sweeper.search.costs import Costs
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

# Of all slots' time. The race has what the others leave.
ANCHOR_SHARE, WALK_SHARE, RAISING_SHARE, CONFIRMING_SHARE = 0.25, 0.3, 0.15, 0.15
RESERVE_SHARE = RAISING_SHARE + CONFIRMING_SHARE
OWED_SHARE = 0.8  # of the time that is left: a baseline that takes less is trained first
_ANCHOR_WALL_SHARE = 0.45  # one run cannot be spread over the slots
_SQUEEZE = 1.35  # on those shares, before the user's own baseline is given up
_TRAINED_STEPS = 0.6  # of the walk's optional steps, since a free one spares the dearer ones
_WANTED_TRIALS, _FEWEST_TRIALS = 20, 8
_RACED_SHARE = 0.5  # of its epochs, that an average trial gets
_CLASS_FLOORS, _TRAIN_FLOOR = (20, 14, 10), 200  # items
_FEWEST_STEPS, _FEWEST_LOOKS, _FEWEST_EPOCHS = 100, 40, 2  # a look is one item of a class, once
_USUAL_BATCH = 32
_CUT_STEPS, _CUT_EPOCHS = 50, 3  # a tenth of an epoch is cut further if it has more steps than this
_NO_SAVING = 1.2
_MOSTLY = 2.0  # times its overheads: a trial that takes less is mostly overhead
_FEWEST_CUT_TRIALS = 10  # to score eight besides the baseline, with some time for probes
_FEWEST_VAL, _MOST_VAL = 200, 2000
_TRAINED_TO_VALIDATED = 8  # samples of a whole run, for each validation item
_COSTLY_VALIDATION = 0.1, 0.02  # of an epoch, and over a whole run of the budget
_SHARE_STEP = 0.9
_NEARLY_ALL = 0.85  # leaving out less would save little, and make every time an estimate
_RESTART_S, _MARGIN = 45.0, 1.25
_RESUMED_RUNS = 2  # as long as the baseline's: its own, and a step or two with their confirming


@dataclass(frozen=True)
class AnchorCost:
    """The work that an anchor brings, in epoch times on the whole training set."""

    knobs: KnobValues
    epoch_time_s: float
    fill_s: float = 0.0  # of the cache, once
    required_s: tuple[float, ...] = ()  # one for each step of the walk
    optional_s: tuple[float, ...] = ()


def is_comfortable(state: SweepState, cost: AnchorCost, left_s: float) -> bool:
    """Whether some meaningful fidelity leaves every stage its share."""
    return _load(state, _least(state, cost), cost, left_s) <= 1


def can_afford(state: SweepState, cost: AnchorCost, left_s: float) -> bool:
    """Whether the anchor and the required steps down from it fit, at the race's expense."""
    return _least_time_s(state, cost) <= left_s


def _least_time_s(state: SweepState, cost: AnchorCost) -> float:
    downward_s = tuple(it for it in cost.required_s if it <= cost.epoch_time_s)
    bare = AnchorCost(cost.knobs, cost.epoch_time_s, cost.fill_s, downward_s)
    return _load(state, _least(state, cost), bare, 1.0) / _SQUEEZE


def plan_budget(
    state: SweepState,
    anchor: Trial,
    cost: AnchorCost,
    epoch_times_s: Sequence[float],
    left_s: float,
    usual_ranks: float = 1,
) -> Plan:
    """The plan for this anchor. `epoch_times_s` forecasts a sample of untried configurations."""
    spec, data = state.spec, state.spec.data
    fast_s, usual_s, mean_s = _likely_epoch_times_s(state, epoch_times_s)
    possible = min(state.max_trials or math.inf, len(epoch_times_s) + len(state.trials))
    reserve_s, slots = RESERVE_SHARE * state.budget_s, min(state.slot_count / usual_ranks, possible)
    search_s = max(0.0, left_s - reserve_s) * slots
    raced_share = _RACED_SHARE if possible >= _WANTED_TRIALS and spec.traits.can_pause else 1.0

    def trial_s(fidelity: Fidelity, epoch_time_s: float = usual_s) -> float:
        costs = Costs.of(state).at(fidelity)
        return raced_share * costs.training_s(epoch_time_s) + costs.switch_s

    fidelities = list(_fidelities(state, cost))
    fitting = [it for it in fidelities if _load(state, it, cost, left_s) <= 1] or fidelities[-1:]
    # An anchor that is no dearer than the rest must not leave room for four trials in all.
    alike = [it for it in fitting if _differ_in_share_alone(it, fitting[0])]
    wanted = min(_WANTED_TRIALS, possible)
    least = fidelity = next((it for it in alike if wanted * trial_s(it) <= search_s), alike[-1])
    # Where overheads leave no room anyway, the last cuts would only cost scores.
    if wanted * trial_s(least) > search_s and trial_s(least) <= _MOSTLY * trial_s(least, 0.0):
        fidelity = next(it for it in alike if trial_s(it) <= _NO_SAVING * trial_s(least))
    if state.cuts_epochs:  # each is validated in full, so a smaller share alone makes no room
        lower, fewest = fitting[fitting.index(fidelity) :], min(_FEWEST_CUT_TRIALS, possible)
        dear_s = max(usual_s, cost.epoch_time_s)  # the walk stays close to the anchor
        roomy = (it for it in lower if fewest * trial_s(it, dear_s) <= search_s)
        # Where starting and validating leave no room anyway, the last cuts would only cost scores.
        least_s = _NO_SAVING * trial_s(fidelities[-1], dear_s)
        least = fidelity = next(roomy, None) or next(
            it for it in fidelities if trial_s(it, dear_s) <= least_s
        )

    portions, costs = fidelity.portions, Costs.of(state).at(fidelity)
    val_items = kept_in_all(data.val_by_class, portions.val)
    needed_s = min(_FEWEST_TRIALS, possible) * trial_s(least, fast_s)
    walked = 1 + len(cost.required_s) + _TRAINED_STEPS * len(cost.optional_s)
    walked_s = sum(_anchor_and_walk_s(costs, cost))
    raced = max(0.0, search_s - walked_s) / _raced_trial_s(costs, mean_s, raced_share)
    expected = walked * min(1.0, search_s / walked_s) + raced
    return Plan(
        portions=portions,
        epochs=fidelity.epochs,
        anchor=anchor.number,
        validates_every_epoch=not _is_validation_costly(state, costs, cost),
        train_items=fidelity.train_items,
        val_items=val_items,
        held_out_items=kept_in_all(data.val_by_class, portions.val + portions.held_out) - val_items,
        usual_epoch_time_s=usual_s,
        expected_trials=int(min(expected, possible)),
        reserve_s=reserve_s,
        needed_budget_s=(state.budget_s - left_s + needed_s / slots) / (1 - RESERVE_SHARE)
        if needed_s > search_s
        else None,
    )


def _raced_trial_s(costs: Costs, epoch_time_s: float, share: float) -> float:
    """A probe, a first segment, which overheads can make the whole run, and `share` of the rest."""
    _, run = costs.segments(np.array([epoch_time_s]), np.zeros(1, np.intp), is_probed=False)
    return float((run.probe_s + run.next_s + share * run.rest_s)[0])


def _anchor_and_walk_s(costs: Costs, cost: AnchorCost) -> tuple[float, float]:
    anchor_s = costs.scored_run_s(cost.epoch_time_s) + costs.train_share * cost.fill_s
    walk_s = sum(map(costs.training_s, cost.required_s))
    return anchor_s, walk_s + _TRAINED_STEPS * sum(map(costs.training_s, cost.optional_s))


def _load(state: SweepState, fidelity: Fidelity, cost: AnchorCost, left_s: float) -> float:
    """The work over the time for it, for the share that is tightest. Up to 1 fits."""
    costs, left_s = Costs.of(state).at(fidelity), max(left_s, 1e-9)
    anchor_s, walk_s = _anchor_and_walk_s(costs, cost)
    slots_s = left_s * state.slot_count / ranks_of(cost.knobs)
    return max(
        anchor_s / (ANCHOR_SHARE * slots_s),
        anchor_s / (_ANCHOR_WALL_SHARE * left_s),
        (anchor_s + walk_s) / ((ANCHOR_SHARE + WALK_SHARE) * slots_s),
    )


def _fidelities(state: SweepState, cost: AnchorCost) -> Iterator[Fidelity]:
    """From the highest down to the least that is meaningful."""
    if state.kept_fidelity:
        yield state.kept_fidelity
        return
    spec, data = state.spec, state.spec.data
    epochs = spec.epochs
    if spec.target_epochs and not spec.epochs_are_given:
        epochs = min(epochs, spec.target_epochs)
    if state.cuts_epochs and not state.fixed_share:
        yield from _cut_fidelities(state, epochs)
        return
    share, floor = state.fixed_share or 1.0, 1 if state.fixed_share else _CLASS_FLOORS[0]
    yield (lowest := _fidelity(state, share, floor, epochs))
    for floor in () if state.fixed_share else _CLASS_FLOORS:
        least_share = max(_TRAIN_FLOOR, floor * len(data.train_by_class)) / data.train
        while share > least_share:
            share = max(_SHARE_STEP * share, least_share)
            lower = _fidelity(state, share, floor, epochs)
            if lower.train_items <= min(_NEARLY_ALL * data.train, lowest.train_items - 1):
                yield (lowest := lower)
    least_epochs = epochs if spec.epochs_are_given else _least_epochs(state, lowest, cost)
    for fewer in range(epochs - 1, least_epochs - 1, -1):
        yield _fidelity(state, lowest.portions.train, lowest.portions.train_floor, fewer)


def _cut_fidelities(state: SweepState, epochs: int) -> Iterator[Fidelity]:
    """For a command whose epochs are cut, while its validation stays whole.

    So the share gives way only until training takes as long as validating; then the epochs do.
    """
    assert state.training_loader is not None
    least_share = min(
        _TRAIN_FLOOR / state.spec.data.train, _CUT_STEPS / state.training_loader.steps
    )
    balanced_share = min(0.5, max(least_share, Costs.of(state).whole_val_share))
    share = 1.0
    yield _fidelity(state, share, 1, epochs)
    for last_share, last_epochs in ((balanced_share, _CUT_EPOCHS), (least_share, _FEWEST_EPOCHS)):
        while share > last_share:
            share = max(min(_SHARE_STEP * share, _NEARLY_ALL), last_share)
            yield _fidelity(state, share, 1, epochs)
        while epochs > last_epochs and not state.spec.epochs_are_given:
            epochs -= 1
            yield _fidelity(state, share, 1, epochs)


def _least(state: SweepState, cost: AnchorCost) -> Fidelity:
    *_, least = _fidelities(state, cost)
    return least


def _least_epochs(state: SweepState, fidelity: Fidelity, cost: AnchorCost) -> int:
    """Enough optimizer steps, and enough looks at each class, to rise clearly above chance."""
    data = state.spec.data
    if not data.is_counted:
        return _FEWEST_EPOCHS
    sizes = [it for name, it in cost.knobs.items() if is_batch_size(name) and type(it) is int]
    samples = max(
        _FEWEST_STEPS * ranks_of(cost.knobs) * next(iter(sizes), _USUAL_BATCH),
        _FEWEST_LOOKS * len(data.train_by_class),
    )
    return max(_FEWEST_EPOCHS, math.ceil(samples / fidelity.train_items))


def _fidelity(state: SweepState, share: float, floor: int, epochs: int) -> Fidelity:
    """Where the validation set is large enough, the search sees at most half of it."""
    data, share = state.spec.data, min(1.0, float(f"{share:.2g}"))
    items = kept_in_all(data.train_by_class, share, floor)
    portions = Portions(train=share, train_floor=floor)
    if data.val >= 2 * _FEWEST_VAL:
        wanted = min(max(items * epochs / _TRAINED_TO_VALIDATED, _FEWEST_VAL), _MOST_VAL)
        val = round(min(wanted / data.val, 0.5), 4)
        held_out = round(min(1 - val, _MOST_VAL / data.val, 4 * val), 4)
        spare = kept_in_all(data.val_by_class, val + held_out) - kept_in_all(data.val_by_class, val)
        if not state.spec.fresh_seeds or spare < _FEWEST_VAL / 2:  # classes of one item have none
            held_out = 0.0
        portions = updated(portions, val=val, held_out=held_out)
    return Fidelity(portions=portions, train_items=items, epochs=epochs)


def _differ_in_share_alone(one: Fidelity, other: Fidelity) -> bool:
    return (one.epochs, one.portions.train_floor) == (other.epochs, other.portions.train_floor)


def _is_validation_costly(state: SweepState, costs: Costs, cost: AnchorCost) -> bool:
    of_an_epoch, of_the_budget = _COSTLY_VALIDATION
    all_s = costs.epochs * costs.val_share * cost.epoch_time_s
    return (
        state.spec.traits.controls_validation
        and costs.val_share > of_an_epoch * costs.train_share
        and all_s > of_the_budget * state.budget_s
    )


def with_baseline_budgets(
    state: SweepState, plan: Plan, baseline: AnchorCost, left_s: float
) -> Plan:
    """A `plan` that cannot train the baseline, with the budgets that would."""
    fidelity = plan.fidelity(state.epochs)
    run_s = Costs.of(state).at(fidelity).scored_run_s(baseline.epoch_time_s) + baseline.fill_s
    # Probes get longer with the budget, so some of a larger one goes to them.
    anchoring_s = state.budget_s - left_s + _MARGIN * _least_time_s(state, baseline)
    resuming_s = _RESTART_S + _RESUMED_RUNS * run_s
    return updated(plan, baseline_budget_s=resuming_s, anchoring_budget_s=anchoring_s)


def _likely_epoch_times_s(
    state: SweepState, epoch_times_s: Sequence[float]
) -> tuple[float, float, float]:
    """A fast, a usual and the mean one of the configurations that would be a speed-up.

    The usual one is below the median, as the race gives cheap configurations the most epochs.
    """
    timed = [trial.epoch_time_s for trial in state.trials if trial.epoch_time_s]
    times_s, limit_s = sorted(epoch_times_s or timed), state.trials[BASELINE].epoch_time_s or 0.0
    times_s = [it for it in times_s if it <= limit_s] or times_s[: 1 + len(times_s) // 4]
    return times_s[len(times_s) // 20], times_s[len(times_s) // 3], statistics.fmean(times_s)
