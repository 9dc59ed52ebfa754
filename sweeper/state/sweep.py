"""A sweep's present state: its journal's entries, folded in order."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from sweeper.base.record import updated
from sweeper.config.goal import sign_of
from sweeper.config.knobs import KnobValues
from sweeper.config.plan import Fidelity, Plan, Portions
from sweeper.config.spec import SweepSpec
from sweeper.state import events
from sweeper.state.ablation import Ablation
from sweeper.state.ablation_history import AblationHistory, at_the_sweeps_pace
from sweeper.state.endings import status_after
from sweeper.state.hardware import Hardware, Node
from sweeper.state.measurements import merged_usage, reads_like_whole_set
from sweeper.state.open_job import OpenJob
from sweeper.state.pace import at_the_present_pace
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

Phase = Literal["running", "finished", "stopped", "interrupted", "failed"]


class SweepState:
    spec: SweepSpec
    hardware: Hardware

    def __init__(self, entries: Iterable[events.Entry] = ()) -> None:
        self.trials: list[Trial] = []
        self.jobs: dict[int, OpenJob] = {}
        self.job_count = self.sitting = 0
        self.code: dict[str, str] = {}  # digests of the user's files, at the latest start
        self.nodes: list[Node] = []  # that are still there
        self.address: str | None = None
        self.latest_ranks = 1  # of the job that ended last
        self.plan: Plan | None = None
        self.raised: events.FidelityRaised | None = None
        self.has_raised = False  # in the present stage
        self.is_pace_known = True  # False from a resume until a trial has been timed alone again
        self.stage: events.Stage = "plan"
        self.search_ending: events.RunEnded | None = None
        self.ablation: Ablation | None = None  # that is being measured
        self.ablations = AblationHistory()
        self._set_aside: SetAside | None = None
        self.probing_s = self.training_s = self.searched_until_s = 0.0
        self.slot_ram_bytes: int | None = None
        self.crashes: list[Crash] = []  # since the last finished epoch
        self.crashes_when_timed = 0  # how many of them came before the last timing
        self.created_at = self.updated_at = 0.0
        self.budget_s = self.elapsed_s = self._planned_budget_s = 0.0
        self.max_trials: int | None = None
        self.ended: events.RunEnded | None = None
        self.is_abandoned = False
        self.revision = 0  # rises with every entry that changes more than the clock
        self._busy_s = self._slot_time_s = self._stage_started_s = 0.0
        for entry in entries:
            self.apply(entry)

    @property
    def phase(self) -> Phase:
        if self.ended is None:
            return "interrupted" if self.is_abandoned else "running"
        if self.ended.ending in ("stopped", "disk_full", "cluster_lost"):
            return "stopped"
        return "failed" if self.ended.ending == "failing" else "finished"

    @property
    def baseline(self) -> Trial | None:
        """What the user trains today. A default one gives way to its stand-in, until scored."""
        return self.anchor if self.spec.baseline_is_default else next(iter(self.trials), None)

    @property
    def anchor(self) -> Trial | None:
        """The trial to compare with: the baseline, or while that has no score its stand-in."""
        if not self.trials:
            return None
        is_scored = self.trials[BASELINE].status == "complete"
        return self.trials[self.plan.anchor if self.plan and not is_scored else BASELINE]

    @property
    def has_outgrown_plan(self) -> bool:
        """Whether a resume has added to the budget that was planned for."""
        return self.budget_s - self.ablations.spent_s > self._planned_budget_s + 1

    @property
    def epochs(self) -> int:
        """How long each trial trains."""
        return (self.plan and self.plan.epochs) or self.spec.epochs

    @property
    def within(self) -> float:
        """The score that the pick may give up. The default is one point of a percentage too."""
        spec = self.spec
        may_be_percent = spec.noise_allowance and spec.command and spec.command.has_share_metric
        is_percent = may_be_percent and any((trial.metric or 0) > 1 for trial in self.trials)
        return 100 * spec.within if is_percent else spec.within

    @property
    def run_epochs(self) -> int:
        """How long the pick is to train once the sweep is over."""
        is_tried = self.raised and any(trial.higher_score for trial in self.trials)
        tried = self.raised.fidelity.epochs if self.raised and is_tried else 0
        return self.spec.target_epochs or max(self.spec.epochs, tried)

    @property
    def fidelity(self) -> Fidelity:
        """That of every score on the front."""
        if self.plan:
            return self.plan.fidelity(self.spec.epochs)
        return Fidelity(portions=Portions(), train_items=self.spec.data.train, epochs=self.epochs)

    @property
    def higher_fidelity(self) -> Fidelity | None:
        return self.raised.fidelity if self.raised else None

    def is_higher_run(self, seed: int | None) -> bool:
        return self.raised is not None and seed == self.raised.seed

    def fidelity_of(self, seed: int | None) -> Fidelity:
        """That of a job with this seed. The runs at the higher fidelity share one of their own."""
        return self.raised.fidelity if self.raised and self.is_higher_run(seed) else self.fidelity

    @property
    def slot_count(self) -> int:
        return sum(len(node.slots) for node in self.nodes)

    @property
    def most_ranks(self) -> int:
        """A trial's ranks are all on one node."""
        return max((len(node.slots) for node in self.nodes), default=0)

    def free_slots(self, node: Node) -> int:
        taken = sum(job.ranks for job in self.jobs.values() if job.node.name == node.name)
        return len(node.slots) - taken

    @property
    def needs_epochs(self) -> bool:
        """Whether nothing short of two epochs shows a trial's time."""
        timings = (trial.last_timing for trial in self.trials if trial.last_timing)
        return next((timing.needs_epochs for timing in timings), self.spec.command is not None)

    @property
    def busy_fraction(self) -> float | None:
        """The share of slot time that the search stage spent probing or training."""
        return min(1.0, self._busy_s / self._slot_time_s) if self._slot_time_s else None

    @property
    def train_share(self) -> float:
        """The part of the training set that trials train on."""
        return self.plan.train_items / self.spec.data.train if self.plan else 1.0

    @property
    def val_items(self) -> int:
        """How many validation items the search scores on."""
        return self.plan.val_items if self.plan else self.spec.data.val

    def trial_with(self, knobs: KnobValues) -> Trial | None:
        """Not one that was dropped, since that has lost its checkpoint."""
        return next((it for it in self.trials if it.knobs == knobs and not it.was_dropped), None)

    def abandon(self) -> None:
        """Take note that the process driving the sweep is gone."""
        self.is_abandoned = True
        for job in list(self.jobs):
            self._end_job(events.JobEnded(job=job, outcome="interrupted"))
        if self.ablation:
            self._leave_ablation(events.RunEnded(ending="stopped"))

    def apply(self, entry: events.Entry) -> None:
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
            case events.NodeLost():
                self._lose_node(event.node)
            case events.BudgetPlanned():
                self.plan, self._planned_budget_s = (
                    event.plan,
                    self.budget_s - self.ablations.spent_s,
                )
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
                        proposed_at=entry.at,
                    )
                )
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

    def _complete(self, number: int) -> None:
        """Perhaps just as it was being dropped."""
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
        self.trials = at_the_sweeps_pace(self.trials, ablation.around, self.sitting)
        self.ablations.endings[ablation.knob] = ending
        self.ablations.spent_s += (spent_s := self.elapsed_s - before.elapsed_s)
        self.ablation, self.crashes, self.budget_s = None, before.crashes, before.budget_s + spent_s
        self.stage, self.search_ending = before.stage, before.search_ending
        self._end_run(before.ended)

    def _reopened(self, event: events.RunStarted) -> set[int]:
        """What ended for want of time, or of something the user has now mended, gets another go."""
        stopped = [it for it in self.trials if it.status == "stopped" and not it.was_dropped]
        if event.ablation:
            variants = [variant.knobs for variant in event.ablation.variants]
            broken = [it for it in self.trials if it.status in BREAKDOWNS]
            return {
                it.number for it in stopped + broken if it.knobs | event.added_knobs in variants
            }
        reopened = {crash.trial for crash in self.crashes if self.phase == "failed"}
        has_lost_nodes = bool(self.trials) and len(self.nodes) < len(self.hardware.by_name)
        if event.budget_s > self.budget_s or has_lost_nodes:
            reopened |= {trial.number for trial in stopped}
        return reopened

    def _start_run(self, event: events.RunStarted) -> None:
        self.sitting, self.code = self.sitting + 1, event.code
        self.is_pace_known = not any(trial.readings for trial in self.trials)
        reopened = self._reopened(event)
        is_extended = event.budget_s > self.budget_s or event.max_trials != self.max_trials
        if event.ablation:
            self.ablation, self.stage, self.search_ending = event.ablation, "ladder", None
            self.ablations.anchors[event.ablation.knob] = event.ablation.around
        elif self.stage == "search" or is_extended or self.phase == "failed":
            self.search_ending = None
            self.stage = "plan"  # which is kept, so the search starts again at once
        self.crashes, self.crashes_when_timed = [], 0
        has_moved = bool(self.trials) and (
            event.hardware.slot_description != self.hardware.slot_description
        )
        self.stage = "plan" if has_moved else self.stage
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
        epochs = trial.epochs_to_train(event.kind, event.last_epoch or fidelity.epochs)
        job = self.jobs[event.job] = OpenJob(
            event.trial,
            event.kind,
            self.stage,
            node,
            trial.ranks,
            self.elapsed_s,
            epochs,
            self.sitting,
            fidelity.train_items / self.spec.data.train,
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
        reading = job.reading(
            timing.epoch_time_s, event.device_name, self.hardware, timing.is_whole_pass, most
        )
        job.timing, job.timing_measurement = timing, reading
        if job.sets_pace and reading.is_alone and not self.is_pace_known:
            self.trials = at_the_present_pace(self.trials, job.trial, reading)
            self.is_pace_known = True
        if job.speed is None:
            readings = (*self.trials[job.trial].readings, reading)
            self._update(job.trial, readings=readings, last_timing=timing)

    def _add_epoch(self, event: events.EpochFinished) -> None:
        job, epoch = self.jobs[event.job], event.epoch
        self.crashes, self.crashes_when_timed = [], 0
        trial = self.trials[job.trial]
        readings = trial.readings
        if epoch.is_steady and reads_like_whole_set(epoch, trial.last_timing, job.train_share < 1):
            most = Quality.ON_A_SUBSET if job.train_share < 1 else Quality.ALONE_WHOLE_PASS
            time_s = epoch.train_time_s / job.train_share
            readings += (job.reading(time_s, event.device_name, self.hardware, True, most),)
        # A command's epochs without a score arrive together, with the next that has one.
        if epoch.is_scored or not (self.spec.command and self.spec.has_metric):
            job.has_neighbour = bool(self._neighbours(job))
        self._update(job.trial, readings=readings, usage=merged_usage(trial.usage, event.usage))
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
                readings = (probe.reading,)
                self._update(
                    event.trial, readings=readings, last_timing=probe.timing, usage=probe.usage
                )

    def _end_job(self, event: events.JobEnded) -> None:
        job = self.jobs.pop(event.job)
        trial = self.trials[job.trial]
        self._count_time(job, event.busy_s)
        self.latest_ranks = job.ranks
        has_failed = event.outcome in (*FAILURES, "too_slow")
        if job.speed is not None:  # whatever befell those speed knobs, the trial's own stand
            timing = None if has_failed else job.timing
            probe = SpeedProbe(job.speed, timing, event.usage, job.timing_measurement)
            probes = (*trial.speed_probes, *[probe] * (has_failed or event.outcome == "done"))
            self._update(job.trial, status="probed", speed_probes=probes)
            return
        is_retried = event.may_be_transient and not trial.was_retried
        if event.outcome in BREAKDOWNS and not is_retried:
            had_worked = job.kind in ("probe", "timing") and bool(trial.readings)
            self.crashes.append(Crash(job.trial, job.kind, event.cause, had_worked))
        if job.seed is not None and has_failed and not is_retried:
            self._note_retraining(trial, Retraining(job.seed, failure=event.cause))
        usage = event.usage
        if job.kind in ("probe", "timing") and trial.usage.gpu_utilization is not None:
            # The means of a few steps must not replace those of whole epochs.
            usage = updated(usage, gpu_utilization=None, gpu_power_w=None)
        self._update(
            job.trial,
            usage=merged_usage(trial.usage, usage),
            owed_epoch=None if (job.kind, event.outcome) == ("train", "done") else trial.owed_epoch,
            probe_s=trial.probe_s or (event.busy_s if job.timing and not job.epochs else None),
            **status_after(trial, job, event),
        )

    def _count_time(self, job: OpenJob, busy_s: float) -> None:
        if job.stage != "search":
            return
        self.probing_s += job.ranks * busy_s * (job.kind == "probe")
        self.training_s += job.ranks * busy_s * (job.kind == "train")
        after_search_s = 0.0 if self.stage == "search" else self.elapsed_s - self._stage_started_s
        self._busy_s += job.ranks * max(0.0, busy_s - after_search_s)
