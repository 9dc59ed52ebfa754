"""Planning a budget: how much of the data lets a few dozen trials fit."""

import math
from collections.abc import Sequence

from sweeper.core.plan import Plan, Portions, kept_in_all
from sweeper.core.spec import DataSummary
from sweeper.core.state import SweepState
from sweeper.core.trial import BASELINE
from sweeper.search.costs import Costs

RESERVE_SHARE = 0.25  # of the budget, at most, for confirming
BASELINE_SHARE = 0.25  # a baseline that would take more is only timed
WANTED_TRIALS, FEWEST_TRIALS = 36, 8
_MARGIN = 1.5
_RACED_SHARE = 0.5  # of its epochs, that an average trial gets
_CLASS_FLOOR, _TRAIN_FLOOR = 20, 200  # items
_FEWEST_VAL, _MOST_VAL = 200, 2000
_NEARLY_ALL = 0.85  # leaving out less would save little, and make every time an estimate


def plan_budget(
    state: SweepState, epoch_times_s: Sequence[float], left_s: float, usual_ranks: float = 1
) -> Plan:
    """`epoch_times_s` holds forecasts for a sample of the space."""
    spec, data, costs = state.spec, state.spec.data, Costs.of(state)
    fast_s, usual_s = _likely_epoch_times_s(state, epoch_times_s)
    possible = min(state.max_trials or math.inf, len(epoch_times_s) + 1)
    reserve_s, slots = RESERVE_SHARE * state.budget_s, min(state.slot_count / usual_ranks, possible)
    search_s = max(0.0, left_s - reserve_s) * slots
    raced_share = _RACED_SHARE if possible >= WANTED_TRIALS and spec.can_pause else 1.0
    whole_trial_s = raced_share * spec.epochs * costs.epoch_share * usual_s

    if spec.data_fraction is None:
        fraction = search_s / (min(WANTED_TRIALS, possible) * whole_trial_s)
        if possible < WANTED_TRIALS:  # then each should finish, the baseline too
            baseline_s = costs.training_s(state.trials[BASELINE].epoch_time_s or usual_s)
            fraction = min(fraction, BASELINE_SHARE * state.budget_s / baseline_s) / _MARGIN
        portions = _portions(data, max(fraction, _TRAIN_FLOOR / data.train), _CLASS_FLOOR)
        if (
            kept_in_all(data.train_by_class, portions.train, _CLASS_FLOOR)
            > _NEARLY_ALL * data.train
        ):
            portions = _portions(data, 1.0, _CLASS_FLOOR)
    else:
        portions = _portions(data, spec.data_fraction, floor=1)
    if not spec.fresh_seeds:
        portions = portions.model_copy(update={"held_out": 0.0})
    train_items = kept_in_all(data.train_by_class, portions.train, portions.train_floor)
    val_items = kept_in_all(data.val_by_class, portions.val)
    held_out_items = kept_in_all(data.val_by_class, portions.val + portions.held_out) - val_items
    if held_out_items < _FEWEST_VAL / 2:  # classes of one item have none to spare
        portions, held_out_items = portions.model_copy(update={"held_out": 0.0}), 0

    trial_s = whole_trial_s * train_items / data.train + 2 * costs.switch_s
    needed_s = min(FEWEST_TRIALS, possible) * trial_s * fast_s / usual_s
    return Plan(
        portions=portions,
        train_items=train_items,
        val_items=val_items,
        held_out_items=held_out_items,
        usual_epoch_time_s=usual_s,
        expected_trials=int(min(search_s / trial_s, possible)),
        reserve_s=reserve_s,
        needed_budget_s=(state.budget_s - left_s + needed_s / slots) / (1 - RESERVE_SHARE)
        if needed_s > search_s
        else None,
    )


def _likely_epoch_times_s(state: SweepState, epoch_times_s: Sequence[float]) -> tuple[float, float]:
    """A fast and a usual one of the configurations that would be a speed-up.

    The usual one is below the median, as the race gives cheap configurations the most epochs.
    """
    timed = [trial.epoch_time_s for trial in state.trials if trial.epoch_time_s]
    times_s, limit_s = sorted(epoch_times_s or timed), state.trials[BASELINE].epoch_time_s or 0.0
    times_s = [it for it in times_s if it <= limit_s] or times_s[: 1 + len(times_s) // 4]
    return times_s[len(times_s) // 20], times_s[len(times_s) // 3]


def _portions(data: DataSummary, fraction: float, floor: int) -> Portions:
    """Where the validation set is large enough, the search sees at most half of it."""
    fraction = min(1.0, float(f"{fraction:.2g}"))
    val = min(max(fraction * data.val, _FEWEST_VAL), _MOST_VAL) / data.val
    if data.val < 2 * _FEWEST_VAL:
        return Portions(train=fraction, train_floor=floor)
    val = round(min(val, 0.5), 4)
    held_out = round(min(1 - val, _MOST_VAL / data.val, 4 * val), 4)
    return Portions(train=fraction, train_floor=floor, val=val, held_out=held_out)
