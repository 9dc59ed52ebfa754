"""What a free slot should do next.

The baseline is timed first, alone. Then each new configuration is probed, and trained if it
is affordable. At the end the front is timed again, alone.
"""

from dataclasses import dataclass

from sweeper.core.events import CurveShared, Ending, JobKind, RunEnded, TrialProposed
from sweeper.core.front import front_of, points_of
from sweeper.core.knobs import KnobValues
from sweeper.core.state import SweepState
from sweeper.core.trial import BASELINE, Trial, Trust
from sweeper.core.units import format_duration
from sweeper.search.candidates import untried_candidates
from sweeper.search.costs import Forecast, training_cost_s
from sweeper.search.crashes import common_crash, trial_to_recheck
from sweeper.search.rules import Rules
from sweeper.search.study import propose

BASELINE_SHARE = 0.25  # of the budget
_WANTED_TRIALS = 20  # a usual trial costs at most this part of all slots' time
_CHEAP_TRIALS = 4  # results to have before a dearer one is considered
_OVERSHOOT = 1.5  # once probed, a trial is trained even if it costs this much more
_TIMING_SHARE = 0.1
_TIMING_ROUNDS = 5
_FRONT_CHURN = 1.5  # new times bring other trials onto the front
_LONGEST_PROBE_S = 120.0
_BLIND_PROBES = 3


@dataclass(frozen=True)
class Order:
    trial: int
    kind: JobKind
    measure_s: float = 0.0
    give_up_s: float | None = None


# An event is to be recorded before asking again. None means: wait for a running job.
Decision = Order | TrialProposed | CurveShared | RunEnded | None


class Planner:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._search_ending: RunEnded | None = None
        self._forecast_s: dict[int, float] = {}  # what each trial was chosen at

    def decide(self, state: SweepState, left_s: float) -> Decision:
        if any(job.kind == "timing" for job in state.jobs.values()):
            return None
        if cause := common_crash(state):
            return RunEnded(ending="failing", detail=cause)
        if not state.trials:
            return self._proposal(state, state.spec.baseline)
        if len(state.trials) == 1 and _needs_timing(state.trials[BASELINE]):
            measure_s = min(_TIMING_SHARE * state.budget_s, _LONGEST_PROBE_S)
            return Order(BASELINE, "timing", measure_s, give_up_s=state.budget_s / 2)
        if self._search_ending is None:
            decision = self._search(state, left_s)
            if not isinstance(decision, RunEnded):
                return decision
            if state.jobs:
                return None  # their results may open new work
            self._search_ending = decision
        return self._time_again(state, left_s, self._search_ending)

    def _search(self, state: SweepState, left_s: float) -> Decision:
        epochs = state.spec.epochs
        usual_s = state.budget_s * min(len(state.hardware.slots) / _WANTED_TRIALS, BASELINE_SHARE)
        busy = {job.trial for job in state.jobs.values()}
        idle = [trial for trial in state.trials if trial.number not in busy]
        if untimed := trial_to_recheck(state) or next(filter(_needs_timing, idle), None):
            measure_s = min(usual_s / 10, _LONGEST_PROBE_S)
            return Order(untimed.number, "probe", measure_s, give_up_s=max(usual_s / 2, 15.0))
        if shared := self._curve_to_share(state, idle):
            return shared

        waiting = self._trainable(state, idle)
        reserve_s = _timing_reserve_s(state)
        for trial in waiting:
            is_owed = trial.is_baseline or trial.status == "paused"
            if training_cost_s(trial, epochs) <= (
                left_s if is_owed else min(left_s - reserve_s, _OVERSHOOT * usual_s)
            ):
                return Order(trial.number, "train")

        has_room = state.max_trials is None or len(state.trials) < state.max_trials
        forecast = Forecast(state, self._rules)
        untried = untried_candidates(state, self._rules, forecast) if has_room else []
        if untried and not forecast.knows_times:
            return self._proposal(state, min(untried, key=lambda it: it.cost_s).drawn)
        costs_s = [it.cost_s for it in untried] + [training_cost_s(it, epochs) for it in waiting]
        if not costs_s:
            return RunEnded(ending="space" if has_room else "trials")

        left_s -= reserve_s
        allowance_s = max(usual_s, 2 * min(costs_s))
        for trial in waiting:
            limit_s = _OVERSHOOT * max(allowance_s, self._forecast_s.get(trial.number, 0))
            if training_cost_s(trial, epochs) <= min(left_s, limit_s):
                return Order(trial.number, "train")
        if len(points_of(state.trials)) >= _CHEAP_TRIALS:
            allowance_s = max(allowance_s, left_s / 2)  # the sampler weighs gain against cost
        # A probe comes first, and a forecast that just fits is wrong half the time.
        allowance_s = min(allowance_s, left_s / 1.2)
        if affordable := [it for it in untried if it.cost_s <= allowance_s]:
            chosen = propose(state, affordable)
            self._forecast_s[len(state.trials)] = chosen.cost_s
            return self._proposal(state, chosen.drawn)
        has_result = bool(points_of(state.trials))
        if untried and not has_result and len(state.trials) <= _BLIND_PROBES and left_s > 0:
            return self._proposal(state, min(untried, key=lambda it: it.cost_s).drawn)
        ending: Ending = "budget" if has_result else "nothing_fits"
        return RunEnded(
            ending=ending, detail=f"the cheapest trial left takes {format_duration(min(costs_s))}"
        )

    def _trainable(self, state: SweepState, idle: list[Trial]) -> list[Trial]:
        """Timed trials with epochs to go, whose training nobody else is doing."""
        training = {
            self._rules.training_of(state.trials[job.trial].knobs)
            for job in state.jobs.values()
            if job.kind == "train"
        }
        begun = {self._rules.training_of(it.knobs) for it in idle if it.status == "paused"}
        baseline_limit_s = BASELINE_SHARE * state.budget_s
        return [
            trial
            for trial in idle
            if trial.status in ("probed", "paused")
            and (key := self._rules.training_of(trial.knobs)) not in training
            and (trial.status == "paused" or key not in begun)
            and not (
                trial.is_baseline
                and trial.status == "probed"
                and training_cost_s(trial, state.spec.epochs) >= baseline_limit_s
                and state.spec.space.size > 1
            )
        ]

    def _curve_to_share(self, state: SweepState, idle: list[Trial]) -> CurveShared | None:
        trained = {
            self._rules.training_of(trial.knobs): trial.number
            for trial in state.trials
            if trial.status == "complete" and trial.curve_from is None
        }
        for trial in idle:
            if trial.status == "probed":
                source = trained.get(self._rules.training_of(trial.knobs))
                if source is not None:
                    return CurveShared(trial=trial.number, source=source)
        return None

    def _proposal(self, state: SweepState, drawn: KnobValues) -> TrialProposed:
        knobs = self._rules.settle(drawn)
        assert knobs is not None
        return TrialProposed(trial=len(state.trials), knobs=knobs, drawn=drawn)

    def _time_again(self, state: SweepState, left_s: float, ending: RunEnded) -> Decision:
        """Where no sound reading was taken alone; and where the budget ended the search, also
        with the time that is too short for another trial."""
        has_spare_time = ending.ending == "budget"
        contenders = _worth_timing(state)
        due = [
            trial
            for trial in contenders
            if trial.timing_jobs < (_TIMING_ROUNDS if has_spare_time else 2)
            and (has_spare_time or trial.trust < Trust.ALONE_SCALED_UP or trial.is_time_in_doubt)
            and min(_pass_cost_s(trial), _longest_timing_s(state)) < left_s
        ]
        if not due:
            return ending
        trial = min(due, key=lambda it: (it.timing_jobs, not it.epoch_time_estimated))
        measure_s = min(max(2 * _pass_cost_s(trial), 1.0), _longest_timing_s(state), left_s)
        return Order(trial.number, "timing", measure_s)


def _needs_timing(trial: Trial) -> bool:
    return (
        trial.status in ("paused", "probed", "complete")
        and trial.last_timing is None
        and not trial.cannot_be_timed
    )


def _worth_timing(state: SweepState) -> list[Trial]:
    """The front, most accurate first, and a baseline that ran beside other trials."""
    trials = [point.trial for point in reversed(front_of(points_of(state.trials)))]
    baseline = state.trials[BASELINE]
    if baseline.status == "complete" and baseline.last_timing and baseline not in trials:
        trials.append(baseline)
    return [trial for trial in trials if not trial.cannot_be_timed]


def _pass_cost_s(trial: Trial) -> float:
    startup_s = trial.last_timing.startup_s if trial.last_timing else 0.0
    return startup_s + 1.3 * (trial.epoch_time_s or 0.0)  # with the warm-up steps


def _longest_timing_s(state: SweepState) -> float:
    return max(10.0, _TIMING_SHARE * state.budget_s / 3)


def _timing_reserve_s(state: SweepState) -> float:
    needed_s = sum(
        min(_pass_cost_s(trial), _longest_timing_s(state))
        for trial in _worth_timing(state)
        if trial.trust < Trust.ALONE_SCALED_UP
    )
    return min(_FRONT_CHURN * needed_s, _TIMING_SHARE * state.budget_s)
