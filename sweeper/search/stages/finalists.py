"""Raising the fidelity: whether the leaders keep their order on more data, or over more epochs."""

import bisect
import itertools
import math
from collections.abc import Sequence

from sweeper.base.record import updated
from sweeper.config.plan import Fidelity, kept_in_all
from sweeper.search.costs import COST_MARGIN, Costs, whole_fill_s
from sweeper.search.job_request import JobRequest
from sweeper.state.events import FidelityRaised
from sweeper.state.front import Point, default_criteria, has_anchors_batch, pick_from
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_MOST_FINALISTS = 3
_LONGEST = 3  # times the usual epochs, if the user's real run is not known
_LEAST_RAISE, _GOOD_RAISE = 1.5, 2.5  # times the samples that trials saw
_LEAST_TO_THE_TOP = 1.1  # likewise, if that is the user's real run
_STEP = 0.9
_FIRST_SEED = 2000  # past those of confirming runs


def plan_raise(state: SweepState, points: list[Point], most_s: float) -> FidelityRaised | None:
    """The finalists, and the highest fidelity at which they all end within `most_s`.

    A third finalist and the anchor take part only while the raise stays a good one.
    """
    points = [point for point in points if point.trial.ranks <= state.most_ranks]
    finalists, higher, costs = _finalists(state, points), _higher_samples(state), Costs.of(state)
    if len(finalists) < 2 or not higher:
        return None
    training = state.anchor.training if state.anchor else None
    anchor = [point.trial for point in points if point.trial.training == training]
    with_anchor = _distinct([*finalists, *sorted(anchor, key=lambda it: it.epoch_time_s or 0)])
    good = min(_GOOD_RAISE * _samples(state.fidelity), higher[0])
    fields = [(with_anchor, good), (finalists, good), (finalists[:2], 0)]
    # The second finalist may be the anchor itself, and far too dear.
    fields += [([finalists[0], rival], 0) for rival in finalists[2:]]
    for trials, least in fields:
        runs_s = most_s - _confirming_s(state, costs, trials)

        def fits(samples: float, trials: list[Trial] = trials, runs_s: float = runs_s) -> bool:
            return _wall_s(state, trials, costs.at(_fidelity_with(state, samples))) <= runs_s

        fitting = higher[bisect.bisect_left(higher, True, key=fits) :]
        if fitting and fitting[0] >= least:
            return _raised(state, trials, _fidelity_with(state, fitting[0]))
    return _joined(state, finalists, most_s - _confirming_s(state, costs, finalists))


def raising_s(state: SweepState, raised: FidelityRaised) -> float:
    """How long the runs that `raised` still owes would take."""
    return _wall_s(state, _owed(state, raised), Costs.of(state).at(raised.fidelity))


def next_higher_run(state: SweepState, left_s: float) -> JobRequest | None:
    """The next finalist's run that fits: the longest first, so that slots end together."""
    if (raised := state.raised) is None:
        return None
    running = {job.trial for job in state.jobs.values() if job.seed == raised.seed}
    costs = Costs.of(state).at(raised.fidelity)
    due = [
        (cost_s, trial.number)
        for trial in _owed(state, raised)
        if trial.number not in running and (cost_s := _run_s(costs, trial)) <= COST_MARGIN * left_s
    ]
    return JobRequest(max(due)[1], "retrain", seed=raised.seed, wants_score=True) if due else None


def _finalists(state: SweepState, points: list[Point]) -> list[Trial]:
    """The pick, and those that would take its place if short runs have flattered it.

    Subsets flatter small batches, so the first of these is the pick among the trials that keep
    the anchor's batch size. Then come the best trial, and the slower ones that score most.
    """
    criteria = default_criteria(state)
    if not state.spec.has_metric or (pick := pick_from(points, criteria)) is None:
        return []
    same_batch = pick_from([it for it in points if has_anchors_batch(state, it.trial)], criteria)
    others = [it for it in points if it.trial.training != pick.trial.training]
    next_pick = pick_from(others, criteria)
    by_score = sorted(others, key=lambda it: (-it.objective, it.epoch_time_s))
    ranked = filter(None, (pick, same_batch, next_pick, *by_score))
    return _distinct([point.trial for point in ranked])[:_MOST_FINALISTS]


def _highest(state: SweepState) -> tuple[int, int]:
    """The items and epochs of the user's real run, as far as they have left them open."""
    spec, own = state.spec, state.fidelity
    longest = spec.epochs if spec.epochs_are_given else _LONGEST * spec.epochs
    items = own.train_items if state.fixed_share else spec.data.train
    return items, max(own.epochs, spec.target_epochs or longest)


def _higher_samples(state: SweepState) -> list[float]:
    """How many samples a higher run might see, from the most down."""
    most, own = math.prod(_highest(state)), _samples(state.fidelity)
    if state.higher_fidelity and any(trial.higher_score for trial in state.trials):
        least = _LEAST_RAISE * _samples(state.higher_fidelity)  # or the earlier runs stand
    else:
        least = min(_LEAST_RAISE * own, max(most, _LEAST_TO_THE_TOP * own))
    steps = (most * _STEP**count for count in itertools.count())
    return list(itertools.takewhile(lambda samples: samples >= least, steps))


def _fidelity_with(state: SweepState, samples: float) -> Fidelity:
    """More data comes before more epochs."""
    spec, own = state.spec, state.fidelity
    most_items, most_epochs = _highest(state)
    share = min(1.0, float(f"{samples / own.epochs / spec.data.train:.2g}"))
    if state.fixed_share:
        share = own.portions.train
    portions = updated(own.portions, train=share)
    return Fidelity(
        portions=portions,
        train_items=kept_in_all(spec.data.train_by_class, portions.train, portions.train_floor),
        epochs=min(most_epochs, max(own.epochs, round(samples / most_items))),
    )


def _raised(state: SweepState, trials: Sequence[Trial], fidelity: Fidelity) -> FidelityRaised:
    seed = state.raised.seed + 1 if state.raised else state.spec.seed + _FIRST_SEED
    numbers = tuple(trial.number for trial in trials)
    return FidelityRaised(fidelity=fidelity, finalists=numbers, seed=seed % 2**32)


def _joined(state: SweepState, finalists: list[Trial], most_s: float) -> FidelityRaised | None:
    """New leaders of a resumed sweep join the higher runs that it already has."""
    if (before := state.raised) is None:
        return None
    for count in range(len(finalists), 0, -1):
        numbers = (*before.finalists, *(trial.number for trial in finalists[:count]))
        joined = updated(before, finalists=tuple(dict.fromkeys(numbers)))
        if 0 < raising_s(state, joined) <= most_s:
            return joined
    return None


def _owed(state: SweepState, raised: FidelityRaised) -> list[Trial]:
    def is_over(trial: Trial) -> bool:
        run = trial.higher_run
        return run is not None and run.seed == raised.seed and bool(run.score or run.failure)

    due = (state.trials[it] for it in raised.finalists if not is_over(state.trials[it]))
    return [it for it in due if it.status == "complete" and it.ranks <= state.most_ranks]


def _wall_s(state: SweepState, trials: Sequence[Trial], costs: Costs) -> float:
    """How long these runs take, with the longest first on the slots that come free first."""
    ends_s = [0.0] * state.slot_count
    for trial in sorted(trials, key=lambda it: -_run_s(costs, it)):
        ends_s.sort()
        ends_s[: trial.ranks] = [ends_s[trial.ranks - 1] + _run_s(costs, trial)] * trial.ranks
    return max(ends_s, default=0.0)


def _confirming_s(state: SweepState, costs: Costs, finalists: Sequence[Trial]) -> float:
    """Whichever of the first two wins must still be confirmed, before it can be the pick."""
    if not state.spec.fresh_seeds or state.stage != "confirm":
        return 0.0
    runs_s = (costs.retraining_s(trial) for trial in finalists[:2] if not trial.confirmed)
    return COST_MARGIN * sum(runs_s) / state.slot_count


def _run_s(costs: Costs, trial: Trial) -> float:
    fill_s = costs.train_share * whole_fill_s(trial.last_timing) if costs.is_more_data else 0.0
    return COST_MARGIN * (fill_s + costs.retraining_s(trial))


def _samples(fidelity: Fidelity) -> int:
    return fidelity.train_items * fidelity.epochs


def _distinct(trials: Sequence[Trial]) -> list[Trial]:
    """The first of each set of loader variants."""
    found: dict[int, Trial] = {}
    for trial in trials:
        found.setdefault(trial.training, trial)
    return list(found.values())
