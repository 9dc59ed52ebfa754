"""What a free slot should do next.

A sweep probes and plans, trains its anchor, walks down from it, races, raises the fidelity and
confirms. `explain --measure` has a ladder measured in place of all that.
"""

import statistics
from dataclasses import replace

from sweeper.config.plan import Plan
from sweeper.search.ablation import climb
from sweeper.search.costs import Costs
from sweeper.search.crashes import common_crash
from sweeper.search.job_request import Decision, JobRequest
from sweeper.search.placement import Placement
from sweeper.search.rules import Rules
from sweeper.search.searcher import Searcher, may_add_trial, needs_timing
from sweeper.search.stages.anchor import Anchors
from sweeper.search.stages.budget import plan_budget, with_baseline_budgets
from sweeper.search.stages.confirm import confirm, reserve_s
from sweeper.search.stages.speed import is_starved
from sweeper.search.stages.timings import pace_timing
from sweeper.search.stages.walk import Proposal
from sweeper.state.events import BudgetPlanned, Ending, RunEnded, StageStarted, TrialDropped
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

_BASELINE_TIMING_SHARE = 0.02  # of the budget
_LONGEST_BASELINE_TIMING_S = 120.0
_NEW_PLAN = 1.15  # the change in a trial's work that is worth another plan


class Planner:
    def __init__(self, state: SweepState, rules: Rules) -> None:
        self._searcher, self._rules = Searcher(state, rules), rules
        self._held: JobRequest | None = None  # it waits for more slots than are free

    def decide(self, state: SweepState, left_s: float) -> Decision:
        if any(job.kind == "timing" for job in state.jobs.values()):
            return None
        if not state.ablation and (
            cause := common_crash(state)
        ):  # a ladder has few variants to lose
            return RunEnded(ending="failing", detail=cause)
        held, self._held = self._held, None
        decision = held if held and _is_still_due(state, held) else self._next(state, left_s)
        if not isinstance(decision, JobRequest):
            return decision
        if placed := _placed(decision, Placement(state)):
            return placed
        self._held = decision
        return self._fill_in(state, left_s, Placement(state, state.trials[decision.trial].ranks))

    def give_up(self, state: SweepState, trial: int) -> TrialDropped | None:
        return None if state.ablation else self._searcher.give_up(state, state.trials[trial])

    def _fill_in(self, state: SweepState, left_s: float, room: Placement) -> Decision:
        if state.stage != "search":
            return None
        decision = self._searcher.decide(state, left_s, reserve_s(state), room)
        if isinstance(decision, JobRequest):
            return _placed(decision, room)
        return None if isinstance(decision, RunEnded) else decision

    def _next(self, state: SweepState, left_s: float) -> Decision:
        if state.ablation:
            return climb(state, self._rules, left_s)
        if state.plan is None or (state.has_outgrown_plan and _is_untrained(state)):
            return self._plan(state, left_s)
        if state.stage == "plan":
            return self._check_plan(state, state.plan, left_s)
        if state.stage == "confirm":
            assert state.search_ending is not None
            return self._searcher.wind_up(state) or confirm(state, left_s, state.search_ending)
        if step := pace_timing(state, left_s) or self._new_anchor(state, state.plan, left_s):
            return step
        kept_s = reserve_s(state)
        decision = self._searcher.decide(state, left_s, kept_s)
        if not isinstance(decision, RunEnded):
            return decision
        # A running job may open new work, unless the reserve has begun.
        is_out_of_time = decision.ending == "budget" and left_s < 1.5 * kept_s
        if state.jobs and not is_out_of_time:
            return None
        return StageStarted(stage="confirm", search_ending=decision)

    def _plan(self, state: SweepState, left_s: float) -> Decision:
        """From the baseline's time or, if it fails, from the cheapest configuration that works."""
        searcher = self._searcher
        if not state.trials:
            return searcher.baseline(state)
        if state.jobs:
            return None
        if len(state.trials) == 1 and needs_timing(state.trials[BASELINE]):
            measure_s = min(_BASELINE_TIMING_SHARE * state.budget_s, _LONGEST_BASELINE_TIMING_S)
            return JobRequest(BASELINE, "timing", measure_s, give_up_s=state.budget_s / 2)
        # A starved baseline says little of what trials will cost, so its twin is timed too.
        baseline, latest = state.trials[BASELINE], state.trials[-1]
        is_settled = baseline.last_timing and not (is_starved(baseline) or baseline.has_failed)
        unsettled = [latest] if is_settled and len(state.trials) > 1 else state.trials
        if (len(state.trials) > 1 or not is_settled) and (
            step := searcher.groundwork(state, unsettled)
        ):
            return step
        anchor = Anchors(state, self._rules, searcher.race, left_s).choose(may_add_trial(state))
        if isinstance(anchor, Proposal):
            return searcher.propose(state, anchor)
        if any(trial.last_timing for trial in state.trials):
            return BudgetPlanned(plan=self._plan_for(state, anchor, left_s))
        ending: Ending = "trials" if len(state.trials) == state.max_trials else "space"
        return searcher.cheapest(state) or RunEnded(ending=ending)

    def _check_plan(self, state: SweepState, plan: Plan, left_s: float) -> Decision:
        """Until a trial has trained, the plan can follow what further probes show."""
        if not _is_untrained(state):
            return StageStarted(stage="search")
        if (step := self._searcher.profile(state, left_s)) or state.jobs:
            return step
        if any(trial.last_timing for trial in state.trials):
            again = self._plan_for(state, state.trials[plan.anchor], left_s)
            change = (again.train_items * (again.epochs or 1)) / (plan.train_items * state.epochs)
            if not 1 / _NEW_PLAN < change < _NEW_PLAN:
                return BudgetPlanned(plan=again)
        return StageStarted(stage="search")

    def _new_anchor(self, state: SweepState, plan: Plan, left_s: float) -> Decision:
        """In place of one that passed its probe but failed in training. The fidelity stays."""
        failed = state.anchor
        # A smaller version would diverge too.
        if failed is None or not failed.has_failed or failed.status == "diverged":
            return None
        if any(
            it.last_timing is None and it.status in ("paused", "running") for it in state.trials
        ):
            return None  # a twin or a stand-in is still to be probed
        anchors = Anchors(state, self._rules, self._searcher.race, left_s)
        anchor = anchors.choose(may_add_trial(state))
        if isinstance(anchor, Proposal):
            return self._searcher.propose(state, anchor)
        if anchor.has_failed:
            return None
        return BudgetPlanned(plan=Plan.model_validate(dict(plan) | {"anchor": anchor.number}))

    def _plan_for(self, state: SweepState, anchor: Trial, left_s: float) -> Plan:
        race = self._searcher.race
        untried, times_s = race.forecast(state)
        ranks = statistics.fmean([it.ranks for it in untried] or [state.trials[-1].ranks])
        # Without an anchor that works, the plan goes by a trial that does.
        timed = [it for it in (anchor, *state.trials) if it.last_timing and not it.has_failed]
        model = next(iter(timed), anchor)
        anchors, baseline = Anchors(state, self._rules, race, left_s), state.trials[BASELINE]
        plan = plan_budget(state, anchor, anchors.demand(model), times_s.tolist(), left_s, ranks)
        if baseline.has_failed or baseline.last_timing is None or not state.spec.has_metric:
            return plan
        costs = Costs.of(state).at(plan.fidelity(state.epochs))
        if anchor is baseline and costs.training_s(anchors.demand(anchor).epoch_time_s) <= left_s:
            return plan
        return with_baseline_budgets(state, plan, anchors.demand(baseline), left_s)


def _is_untrained(state: SweepState) -> bool:
    """Whether the fidelity is still open. A run that has begun may have left a checkpoint."""
    return not any(trial.curve or trial.owed_epoch for trial in state.trials)


def _placed(order: JobRequest, room: Placement) -> JobRequest | None:
    node = room.node_for(order)
    return replace(order, node=node.name) if node else None


def _is_still_due(state: SweepState, order: JobRequest) -> bool:
    trial = state.trials[order.trial]
    return trial.ranks <= state.most_ranks and not trial.was_dropped and not trial.has_failed
