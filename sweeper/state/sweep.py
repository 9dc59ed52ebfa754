"""How each entry of a sweep's journal changes its state."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sweeper.base.record import updated
from sweeper.config.goal import sign_of
from sweeper.state import events
from sweeper.state.drift import rescaled_after_ablation, rescaled_after_resume
from sweeper.state.endings import status_after
from sweeper.state.facts import SweepFacts
from sweeper.state.inheriting import taken_over
from sweeper.state.open_job import OpenJob, reads_like_whole_set
from sweeper.state.overhead import Arrival, overhead_of
from sweeper.state.resuming import Crash, SetAside, resumed_spec, resumed_trial
from sweeper.state.trial import (
    BASELINE,
    BREAKDOWNS,
    FAILURES,
    Quality,
    Retraining,
    SpeedProbe,
    Trial,
)


class SweepState(SweepFacts):
    """A sweep as its journal tells it. What can be read of it is in `SweepFacts`."""

    def __init__(self, entries: Iterable[events.Entry] = ()) -> None:
        super().__init__()
        self._set_aside: SetAside | None = None
        self._stage_started_s = 0.0
        for entry in entries:
            self.apply(entry)

    def abandon(self) -> None:
        """Take note that the process driving the sweep is gone."""
        self.is_abandoned = True
        for job in list(self.jobs):
            self._end_job(events.JobEnded(job=job, outcome="interrupted"))
        if self.ablation:
            self._leave_ablation(events.RunEnded(ending="stopped"))

    def apply(self, entry: events.Entry) -> None:
        """Fold the journal's next entry into the state."""
        if isinstance(entry.event, events.RunStarted):
            self.abandon()
            self._set_aside = SetAside(
                self.ended,
                self.stage,
                self.search_ending,
                self.elapsed_s,
                self.budget_s,
                self.crashes,
            )
        elif self.stage == "search":
            self._slot_time_s += (entry.elapsed_s - self.elapsed_s) * self.slot_count
            self.searched_until_s = entry.elapsed_s - self.ablations.spent_s
        self.elapsed_s, self.updated_at = entry.elapsed_s, entry.at
        self.revision += not isinstance(entry.event, events.Tick)
        match event := entry.event:
            case events.SweepCreated():
                self.spec, self.created_at = event.spec, entry.at
            case events.RunStarted():
                self._start_run(event)
            case events.ResultsInherited():
                self._inherit(event)
            case events.NodeLost():
                self._lose_node(event.node)
            case events.BudgetPlanned():
                self.plan, self.is_planned = event.plan, True
                self._planned_budget_s = self.budget_s - self.ablations.spent_s
                self._mark_baseline()
            case events.FidelityRaised():
                if not self.is_higher_run(event.seed):
                    self.trials = [replace(trial, higher_run=None) for trial in self.trials]
                self.raised, self.has_raised = event, True
            case events.StageStarted():
                self.stage, self._stage_started_s = event.stage, entry.elapsed_s
                self.search_ending, self.has_raised = event.search_ending, False
                self.trials = [replace(trial, timing_jobs=0) for trial in self.trials]
            case events.TrialProposed():
                self._add_trial(event)
            case events.JobStarted():
                self._start_job(event)
            case events.JobTimed():
                self._add_timing(event)
            case events.EpochFinished():
                self._add_epoch(event)
            case events.JobEnded():
                self._end_job(event)
            case events.CurveShared():
                source = self.trials[event.source]
                self._update(event.trial, curve=source.curve, retrainings=source.retrainings)
                self._update(event.trial, curve_from=event.source, higher_run=source.higher_run)
                self._complete(event.trial)
            case events.SpeedChosen():
                self._choose_speed(event)
            case events.TrialDropped():
                self._update(event.trial, status="stopped", cause=event.cause, was_dropped=True)
            case events.RunEnded() if self.ablation:
                self._leave_ablation(event)
                self.ended = self.ended or events.RunEnded(ending="stopped")
            case events.RunEnded():
                self._end_run(event)

    def _update(self, number: int, **changes: Any) -> None:
        self.trials[number] = replace(self.trials[number], updated_at=self.updated_at, **changes)

    def _add_trial(self, event: events.TrialProposed) -> None:
        if self.ablation and self.max_trials:
            self.ablations.added_trials += 1
            self.max_trials += 1
        self.trials.append(
            Trial(
                event.trial,
                event.knobs,
                event.drawn,
                origin=event.origin,
                is_baseline=event.trial == BASELINE,
                sign=sign_of(self.spec.goal),
                proposed_at=self.updated_at,
            )
        )

    def _inherit(self, event: events.ResultsInherited) -> None:
        self.inherited, self.plan, self.raised = event, event.plan, event.raised
        self.launch, self._planned_budget_s = event.launches + 1, self.budget_s
        sign = sign_of(self.spec.goal)
        self.trials = [
            taken_over(trial, number, sign, self.updated_at)
            for number, trial in enumerate(event.trials)
        ]
        self.is_pace_known = not any(trial.measurements for trial in self.trials)
        if self.max_trials:  # which counts new trials
            self.max_trials += sum(trial.is_kept for trial in self.trials)
        self._mark_baseline()

    def _complete(self, number: int) -> None:
        """Mark a trial as trained to the end, even if it was just being dropped."""
        found_s = None if self.ablation else self.elapsed_s - self.ablations.spent_s
        self._update(number, status="complete", cause="", was_dropped=False, found_s=found_s)
        self._mark_baseline()

    def _mark_baseline(self) -> None:
        if (baseline := self.baseline) and not baseline.is_baseline:
            self.trials = [replace(it, is_baseline=it is baseline) for it in self.trials]

    def _end_run(self, ended: events.RunEnded | None) -> None:
        self.ended = ended
        for trial in self.trials if self.phase == "finished" else ():
            if trial.status == "paused":
                self._update(trial.number, status="stopped", cause="the budget ran out")

    def _leave_ablation(self, ending: events.RunEnded) -> None:
        before, ablation = self._set_aside, self.ablation
        assert before is not None and ablation is not None
        self.trials = rescaled_after_ablation(self.trials, ablation.around, self.launch)
        self.ablations.endings[ablation.knob] = ending
        self.ablations.spent_s += (spent_s := self.elapsed_s - before.elapsed_s)
        self.ablation, self.crashes, self.budget_s = None, before.crashes, before.budget_s + spent_s
        self.stage, self.search_ending = before.stage, before.search_ending
        self._end_run(before.ended)

    def _reopened(self, event: events.RunStarted) -> set[int]:
        """The trials that get another go: they lacked time, or something that is now mended."""
        stopped = [it for it in self.trials if it.status == "stopped" and not it.was_dropped]
        if event.ablation:
            variants = [variant.knobs for variant in event.ablation.variants]
            broken = [it for it in self.trials if it.status in BREAKDOWNS]
            asked = [it for it in stopped + broken if it.knobs | event.added_knobs in variants]
            return {trial.number for trial in asked}
        reopened = {crash.trial for crash in self.crashes if self.phase == "failed"}
        has_lost_nodes = bool(self.trials) and len(self.nodes) < len(self.hardware.by_name)
        if event.budget_s > self.budget_s or has_lost_nodes:
            reopened |= {trial.number for trial in stopped}
        return reopened

    def _start_run(self, event: events.RunStarted) -> None:
        self.launch, self.code = self.launch + 1, event.code
        self.is_pace_known = not any(trial.measurements for trial in self.trials)
        reopened = self._reopened(event)
        is_extended = event.budget_s > self.budget_s or event.max_trials != self.max_trials
        if event.ablation:
            self.ablation, self.stage, self.search_ending = event.ablation, "ladder", None
            self.ablations.anchors[event.ablation.knob] = event.ablation.around
        elif self.stage == "search" or is_extended or self.phase == "failed":
            self.search_ending = None
            self.stage = "plan"  # which is kept, so the search starts again at once
        self.crashes, self.crashes_when_timed = [], 0
        slot = event.hardware.slot_description
        has_moved = bool(self.trials) and slot != self.hardware.slot_description
        if has_moved:
            self.stage, self.save_s = "plan", None
        self.trials = [
            resumed_trial(trial, event, trial.number in reopened, has_moved)
            for trial in self.trials
        ]
        self.spec = resumed_spec(self.spec, event.data_path, event.added_knobs)
        self.hardware, self.budget_s = event.hardware, event.budget_s
        self.nodes, self.address = list(event.hardware.by_name.values()), event.address
        self.slot_ram_bytes = event.slot_ram_bytes
        self.max_trials, self.ended, self.is_abandoned = event.max_trials, None, False

    def _lose_node(self, name: str) -> None:
        self.nodes = [node for node in self.nodes if node.name != name]
        for trial in self.trials if self.nodes else ():
            if trial.ranks > self.most_ranks:
                self._update(trial.number, cannot_be_timed=True)
                if trial.status in ("probed", "paused"):
                    cause = f"no node that is left can run {trial.ranks} ranks"
                    self._update(trial.number, status="stopped", cause=cause)

    def _start_job(self, event: events.JobStarted) -> None:
        trial, node = self.trials[event.trial], self.hardware.by_name[event.node]
        fidelity = self.fidelity_of(event.seed)
        job = self.jobs[event.job] = OpenJob(
            trial=event.trial,
            kind=event.kind,
            stage=self.stage,
            node=node,
            ranks=trial.ranks,
            started_s=self.elapsed_s,
            epochs=trial.epochs_to_train(event.kind, event.last_epoch or fidelity.epochs),
            launch=self.launch,
            train_share=fidelity.train_items / self.spec.data.train,
        )
        job.speed, job.seed, job.sets_pace = event.speed, event.seed, event.sets_pace
        for other in self._neighbours(job):
            other.has_neighbour = job.has_neighbour = True
        self.job_count = event.job + 1
        self._update(
            event.trial,
            status="complete" if trial.status == "complete" else "running",
            owed_epoch=event.last_epoch or trial.owed_epoch,
            timing_jobs=trial.timing_jobs + (event.kind == "timing"),
            nodes=tuple(dict.fromkeys(filter(None, (*trial.nodes, event.node)))),
        )

    def _neighbours(self, job: OpenJob) -> list[OpenJob]:
        return [it for it in self.jobs.values() if it is not job and it.node.host == job.node.host]

    def _add_timing(self, event: events.JobTimed) -> None:
        job, timing = self.jobs[event.job], event.timing
        self.crashes_when_timed = len(self.crashes)
        most = Quality.ALONE_WHOLE_PASS if job.kind == "timing" else Quality.PROBE
        measured = job.measurement(
            timing.epoch_time_s, event.device_name, self.hardware, timing.is_whole_pass, most
        )
        job.timing, job.timing_measurement = timing, measured
        self.save_s = timing.save_s or self.save_s
        if job.sets_pace and measured.is_alone and not self.is_pace_known:
            self.trials = rescaled_after_resume(self.trials, job.trial, measured)
            self.is_pace_known = True
        if job.speed is None:
            measurements = (*self.trials[job.trial].measurements, measured)
            self._update(job.trial, measurements=measurements, last_timing=timing)

    def _add_epoch(self, event: events.EpochFinished) -> None:
        job, epoch = self.jobs[event.job], event.epoch
        self.crashes, self.crashes_when_timed = [], 0
        trial = self.trials[job.trial]
        measurements = trial.measurements
        if epoch.is_steady and reads_like_whole_set(epoch, trial.last_timing, job.train_share < 1):
            most = Quality.ON_A_SUBSET if job.train_share < 1 else Quality.ALONE_WHOLE_PASS
            time_s = epoch.train_time_s / job.train_share
            measurements += (job.measurement(time_s, event.device_name, self.hardware, True, most),)
        # Where we do not control validation, unscored epochs arrive with the next scored one.
        is_late = self.spec.has_metric and not self.spec.traits.controls_validation
        is_late = is_late and not epoch.is_scored
        job.arrivals.append(Arrival(epoch, None if is_late else self.elapsed_s))
        if not is_late:
            job.has_neighbour = bool(self._neighbours(job))
        self._update(job.trial, measurements=measurements, usage=_merged(trial.usage, event.usage))
        if job.seed is not None or epoch.score:
            seed = self.spec.seed if job.seed is None else job.seed
            self._note_retraining(trial, Retraining(seed, epoch.number, epoch.score))
        if job.kind == "train":
            self._update(job.trial, curve=(*trial.curve[: epoch.number - 1], epoch))
            if epoch.number == self.epochs:
                self._complete(job.trial)

    def _note_retraining(self, of: Trial, run: Retraining) -> None:
        for trial in self.trials:
            if trial.training == of.training and self.is_higher_run(run.seed):
                self._update(trial.number, higher_run=run)
            elif trial.training == of.training:
                others = (it for it in trial.retrainings if it.seed != run.seed)
                self._update(trial.number, retrainings=(*others, run))

    def _choose_speed(self, event: events.SpeedChosen) -> None:
        trial = self.trials[event.trial]
        self._update(event.trial, knobs=trial.knobs | event.speed, has_chosen_speed=True)
        for probe in trial.speed_probes:
            if probe.speed == event.speed and probe.timing:
                self._update(event.trial, last_timing=probe.timing, usage=probe.usage)
                self._update(event.trial, measurements=(probe.measurement,))

    def _end_job(self, event: events.JobEnded) -> None:
        job = self.jobs.pop(event.job)
        trial = self.trials[job.trial]
        self._count_time(job, event.busy_s)
        self.latest_ranks = job.ranks
        has_failed = event.outcome in (*FAILURES, "too_slow")
        if job.speed is not None:  # whatever befell those speed knobs, the trial's own stand
            timing = None if has_failed else job.timing
            probe = SpeedProbe(job.speed, timing, event.usage, job.timing_measurement)
            is_over = has_failed or event.outcome == "done"
            probes = (*trial.speed_probes, probe) if is_over else trial.speed_probes
            self._update(job.trial, status="probed", speed_probes=probes)
            return
        is_retried = event.may_be_transient and not trial.was_retried
        if event.outcome in BREAKDOWNS and not is_retried:
            had_worked = job.kind in ("probe", "timing") and bool(trial.measurements)
            details = had_worked, event.reason, event.missing_file
            self.crashes.append(Crash(job.trial, job.kind, event.cause, *details))
        if job.seed is not None and has_failed and not is_retried:
            self._note_retraining(trial, Retraining(job.seed, failure=event.cause))
        if event.outcome == "done":
            self._note_overhead(job, event.busy_s)
        usage = event.usage
        if job.kind in ("probe", "timing") and trial.usage.gpu_utilization is not None:
            # The means of a few steps must not replace those of whole epochs.
            usage = updated(usage, gpu_utilization=None, gpu_power_w=None)
        self._update(
            job.trial,
            usage=_merged(trial.usage, usage),
            owed_epoch=None if (job.kind, event.outcome) == ("train", "done") else trial.owed_epoch,
            probe_s=trial.probe_s or (event.busy_s if job.timing and not job.epochs else None),
            **status_after(trial, job, event),
        )

    def _note_overhead(self, job: OpenJob, busy_s: float) -> None:
        trial = self.trials[job.trial]
        if job.timing and job.timing.measuring_s is not None and trial.probe_start_s is None:
            self._update(job.trial, probe_start_s=max(0.0, busy_s - job.timing.measuring_s))
        earlier = trial.curve[: -len(job.arrivals)] if job.kind == "train" else ()
        if overhead := overhead_of(job.arrivals, busy_s, earlier):
            self._update(job.trial, overheads=(*trial.overheads, overhead))

    def _count_time(self, job: OpenJob, busy_s: float) -> None:
        if job.stage != "search":
            return
        self.probing_s += job.ranks * busy_s if job.kind == "probe" else 0.0
        self.training_s += job.ranks * busy_s if job.kind == "train" else 0.0
        after_search_s = 0.0 if self.stage == "search" else self.elapsed_s - self._stage_started_s
        self._busy_s += job.ranks * max(0.0, busy_s - after_search_s)


def _merged(old: events.Usage, new: events.Usage) -> events.Usage:
    """The highest peaks, and the newest means."""
    figures = old.model_dump(exclude_none=True)
    for name, value in new.model_dump(exclude_none=True).items():
        figures[name] = max(value, figures.get(name, 0)) if name.startswith("peak_") else value
    return events.Usage(**figures)
