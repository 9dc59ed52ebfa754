"""What a free slot should do next.

A sweep probes and plans, trains its anchor, walks down from it, races, raises the fidelity and
confirms. `explain --measure` has an ablation measured in place of all that.
"""

import statistics
from dataclasses import replace

from sweeper.base.record import updated
from sweeper.config.plan import Plan
from sweeper.search.ablation import next_ablation_step
from sweeper.search.costs import Costs
from sweeper.search.crashes import ending_from_crashes
from sweeper.search.job_request import Decision, JobRequest
from sweeper.search.placement import Placement
from sweeper.search.schema import KnobSchema
from sweeper.search.searcher import SearchStage, needs_timing
from sweeper.search.stages.anchor import AnchorChooser
from sweeper.search.stages.budget import plan_budget, with_baseline_budgets
from sweeper.search.stages.confirm import confirm, reserve_s
from sweeper.search.stages.speed import is_starved
from sweeper.search.stages.timings import drift_timing
from sweeper.search.stages.walk import Proposal
from sweeper.state.events import BudgetPlanned, Ending, RunEnded, StageStarted, TrialDropped
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

_BASELINE_TIMING_SHARE = 0.02  # of the budget
_LONGEST_BASELINE_TIMING_S = 120.0
_NEW_PLAN = 1.15  # the change in a trial's work that is worth another plan
_NO_PART = (
    "this command cannot train on a part of the data. Leave out --data-fraction, or pass it "
    "{data_fraction} or a {data_dir} of images or videos"
)


class Planner:
    """The search's entry point: it picks the stage, asks that for a job, and places the job."""

    def __init__(self, state: SweepState, schema: KnobSchema) -> None:
        self._searcher, self._schema = SearchStage(state, schema), schema
        self._held: JobRequest | None = None  # it waits for more slots than are free

    def decide(self, state: SweepState, left_s: float) -> Decision:
        """The next job to start or event to record, with `left_s` of the budget to go."""
        if any(job.kind == "timing" for job in state.jobs.values()):
            return None
        # An ablation has few variants to lose.
        if not state.ablation and (failed := ending_from_crashes(state)):
            return failed
        held, self._held = self._held, None
        decision = held if held and _is_still_due(state, held) else self._next(state, left_s)
        if not isinstance(decision, JobRequest):
            return decision
        if placed := _placed(decision, Placement(state)):
            return placed
        self._held = decision
        return self._backfill(state, left_s, Placement(state, state.trials[decision.trial].ranks))

    def give_up(self, state: SweepState, trial: int) -> TrialDropped | None:
        """Whether to stop a running trial that cannot be paused. Asked after each of its epochs."""
        return None if state.ablation else self._searcher.give_up(state, state.trials[trial])

    def _backfill(self, state: SweepState, left_s: float, placement: Placement) -> Decision:
        if state.stage != "search":
            return None
        decision = self._searcher.decide(state, left_s, reserve_s(state), placement)
        if isinstance(decision, JobRequest):
            return _placed(decision, placement)
        return None if isinstance(decision, RunEnded) else decision

    def _next(self, state: SweepState, left_s: float) -> Decision:
        if state.ablation:
            return next_ablation_step(state, self._schema, left_s)
        is_outgrown = state.has_outgrown_plan and _is_untrained(state)
        if state.plan is None or not state.is_planned or is_outgrown:
            return self._plan(state, left_s)
        if state.stage == "plan":
            return self._check_plan(state, state.plan, left_s)
        if state.stage == "confirm":
            assert state.search_ending is not None
            return self._searcher.wind_up(state) or confirm(state, left_s, state.search_ending)
        if step := drift_timing(state, left_s) or self._new_anchor(state, state.plan, left_s):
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
        """Plan from the baseline's time or, if it fails, from the cheapest trial that works."""
        searcher = self._searcher
        if not state.trials:
            return searcher.baseline(state)
        if state.jobs:
            return None
        is_first = len(state.trials) == 1 or (state.inherited and not state.job_count)
        if is_first and needs_timing(state.trials[BASELINE]):
            measure_s = min(_BASELINE_TIMING_SHARE * state.budget_s, _LONGEST_BASELINE_TIMING_S)
            return JobRequest(BASELINE, "timing", measure_s, give_up_s=state.budget_s / 2)
        is_timed = any(trial.last_timing for trial in state.trials)
        if is_timed and (state.spec.data_fraction or 1) < 1 and not state.can_train_on_part:
            return RunEnded(ending="failing", detail=_NO_PART)
        # A starved baseline says little of what trials will cost, so a loader variant is timed too.
        baseline, latest = state.trials[BASELINE], state.trials[-1]
        is_typical = baseline.last_timing and not (is_starved(baseline) or baseline.has_failed)
        to_check = [latest] if is_typical and len(state.trials) > 1 else state.trials
        if state.inherited and is_timed:  # the search times those that were kept
            to_check = [trial for trial in to_check if not trial.is_kept]
        needs_check = len(state.trials) > 1 or not is_typical
        if needs_check and (step := searcher.next_probe(state, to_check)):
            return step
        anchor = AnchorChooser(state, self._schema, searcher.scheduler, left_s).choose()
        if isinstance(anchor, Proposal):
            return searcher.propose(state, anchor)
        if is_timed:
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
        """Replace an anchor that passed its probe but failed in training. The fidelity stays."""
        failed = state.anchor
        # A smaller version would diverge too.
        if failed is None or not failed.has_failed or failed.status == "diverged":
            return None
        if any(not it.last_timing and it.status in ("paused", "running") for it in state.trials):
            return None  # a loader variant or a stand-in is still to be probed
        anchor = AnchorChooser(state, self._schema, self._searcher.scheduler, left_s).choose()
        if isinstance(anchor, Proposal):
            return self._searcher.propose(state, anchor)
        if anchor.has_failed:
            return None
        return BudgetPlanned(plan=updated(plan, anchor=anchor.number))

    def _plan_for(self, state: SweepState, anchor: Trial, left_s: float) -> Plan:
        scheduler = self._searcher.scheduler
        untried, times_s = scheduler.forecast(state)
        ranks = statistics.fmean([it.ranks for it in untried] or [state.trials[-1].ranks])
        # Without an anchor that works, the plan goes by a trial that does.
        timed = [it for it in (anchor, *state.trials) if it.last_timing and not it.has_failed]
        model = next(iter(timed), anchor)
        chooser = AnchorChooser(state, self._schema, scheduler, left_s)
        baseline = state.trials[BASELINE]
        plan = plan_budget(state, anchor, chooser.cost_of(model), times_s.tolist(), left_s, ranks)
        if baseline.has_failed or baseline.last_timing is None or not state.spec.has_metric:
            return plan
        if baseline.status == "complete":
            return plan
        costs = Costs.of(state).at(plan.fidelity(state.epochs))
        if anchor is baseline and costs.training_s(chooser.cost_of(anchor).epoch_time_s) <= left_s:
            return plan
        return with_baseline_budgets(state, plan, chooser.cost_of(baseline), left_s)


def _is_untrained(state: SweepState) -> bool:
    """Whether the fidelity is still open. A run that has begun may have left a checkpoint."""
    return not any(trial.curve or trial.owed_epoch for trial in state.trials)


def _placed(request: JobRequest, placement: Placement) -> JobRequest | None:
    node = placement.node_for(request)
    return replace(request, node=node.name) if node else None


def _is_still_due(state: SweepState, request: JobRequest) -> bool:
    trial = state.trials[request.trial]
    return trial.ranks <= state.most_ranks and not trial.was_dropped and not trial.has_failed
