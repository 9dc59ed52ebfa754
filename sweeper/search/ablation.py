"""Measuring an ablation: each variant is probed, trained to the end, retrained and timed alone."""

from sweeper.search.costs import COST_MARGIN, Costs
from sweeper.search.job_request import Decision, JobRequest
from sweeper.search.schema import KnobSchema
from sweeper.search.searcher import needs_timing, probe_request
from sweeper.search.stages import confirm
from sweeper.search.stages.timings import next_timing, timing_cost_s
from sweeper.state.events import CurveShared, RunEnded, TrialProposed
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BREAKDOWNS, Trial

_TIMING_ROUNDS = 3


def next_ablation_step(state: SweepState, schema: KnobSchema, left_s: float) -> Decision:
    """What the ablation needs next. It ends on `space` if nothing was left out for want of time."""
    ablation = state.ablation
    assert ablation is not None
    trials = [state.trials[ablation.around]]
    for variant in ablation.variants:
        if (trial := state.trial_with(variant.knobs)) is None:
            return TrialProposed(trial=len(state.trials), knobs=variant.knobs, drawn=variant.drawn)
        trials.append(trial)
    if all(it.status in BREAKDOWNS for it in trials[1:]):
        return None if state.jobs else RunEnded(ending="failing", detail=trials[1].cause)
    trials = [it for it in trials if not it.has_failed and it.ranks <= state.most_ranks]
    busy = {job.trial for job in state.jobs.values()}
    if untimed := next((it for it in trials if needs_timing(it) and it.number not in busy), None):
        return probe_request(state, untimed, give_up_s=left_s / 2)
    if shared := _curve_to_share(state, schema, trials):
        return shared
    seeds = 0 if schema.knobs[ablation.knob].speed_only else state.spec.fresh_seeds
    timed = [trial for trial in trials if trial.last_timing and not trial.cannot_be_timed]
    owed = _owed_training(state, trials, seeds)
    if not any(trial.timing_jobs for trial in timed):
        spare_s = left_s - sum(timing_cost_s(state, trial) for trial in timed)
        if request := next((request for request, cost_s in owed if cost_s <= spare_s), None):
            return request
    if state.jobs:
        return None
    due = [it for it in timed if it.timing_jobs < _TIMING_ROUNDS]
    if request := next_timing(state, due, left_s):
        return request
    is_whole = not (owed or due) and all(trial.status == "complete" for trial in trials)
    return RunEnded(ending="space" if is_whole else "budget")


def _curve_to_share(
    state: SweepState, schema: KnobSchema, trials: list[Trial]
) -> CurveShared | None:
    finished = {schema.training_of(it.knobs): it for it in state.trials if it.status == "complete"}
    for trial in trials:
        if trial.status == "probed" and (source := finished.get(schema.training_of(trial.knobs))):
            return CurveShared(trial=trial.number, source=source.training)
    return None


def _owed_training(
    state: SweepState, trials: list[Trial], seeds: int
) -> list[tuple[JobRequest, float]]:
    """The runs still due, with their costs: all first runs, cheapest first, before any second."""
    costs, epochs, owed = Costs.of(state), state.epochs, []
    for trial in trials:
        if trial.status in ("probed", "paused"):
            # No score chose this run, so it counts as one of the fresh ones.
            first = JobRequest(trial.number, "train", last_epoch=epochs, wants_score=seeds > 0)
            owed.append((-1, costs.to_finish_s(trial), first))
        elif (
            trial.status == "complete"
            and (runs := confirm.runs_of(state, trial)) < seeds
            and not any(run.failure for run in trial.retrainings)
        ):
            cost_s = COST_MARGIN * costs.retraining_s(trial)
            owed.append((runs, cost_s, confirm.retraining_request(state, trial)))
    return [(request, cost_s) for _, cost_s, request in sorted(owed, key=lambda it: it[:2])]
