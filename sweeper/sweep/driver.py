"""Between the planner and Ray: records each step in the journal, then acts on it."""

import threading
import time

from threadpoolctl import ThreadpoolController

from sweeper.config.plan import Portions
from sweeper.search.job_request import JobRequest
from sweeper.search.planner import Planner
from sweeper.search.study import StudyCopy
from sweeper.state import events
from sweeper.state.hardware import Node
from sweeper.state.open_job import OpenJob
from sweeper.state.profile import EpochTiming, Profile, Throughput
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from sweeper.store.journal import Journal, JournalWriteError
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.preparation import Prepared
from sweeper.worker.job import CommandRun, Job, JobWarning, Progress, Report
from sweeper.workload.observer import Observer
from sweeper.workload.runner import JobData

_TICK_INTERVAL_S = 5.0


class Driver:
    """The source of a sweep's jobs: asks the planner what is next, and records what they report."""

    def __init__(
        self,
        prepared: Prepared,
        folder: SweepFolder,
        state: SweepState,
        clock: BudgetClock,
        stop: threading.Event,
        observer: Observer,
        only_plan: bool = False,
    ) -> None:
        self._only_plan, self.runs_commands = only_plan, state.spec.command is not None
        self._prepared, self._folder, self._state = prepared, folder, state
        self._clock, self._stop, self._observer = clock, stop, observer
        self._planner = Planner(state, prepared.schema)
        self._threads = ThreadpoolController()
        self._journal = Journal(folder.journal)
        self._study = StudyCopy(folder.study)
        self._parts: dict[Portions, dict[str, JobData]] = {}  # then by node
        self._slots: dict[int, list[int]] = {}  # of its node, by job
        self._progress: dict[int, Progress] = {}
        self._remarks: set[str] = set()
        self._waiting_at_revision = -1
        self._write_failure: str | None = None
        self._has_gap = False
        for trial in state.trials:
            self._drop_spent_checkpoint(trial.number)

    def next_job(self) -> Job | None:
        state = self._state
        is_free = any(state.free_slots(node) for node in state.nodes)
        while is_free and not self.is_over() and state.revision != self._waiting_at_revision:
            with self._threads.limit(limits=1):  # the other cores belong to trials
                decision = self._planner.decide(state, self._clock.left_for_work_s)
            if decision is None:
                self._waiting_at_revision = state.revision
            elif isinstance(decision, JobRequest):
                return self._start(decision)
            elif isinstance(decision, events.RunEnded):
                self._end(decision)
            else:
                self._record(decision)
        return None

    def receive(self, report: Report) -> None:
        assert not isinstance(report, Profile | EpochTiming | Throughput)
        if report.job not in self._state.jobs:
            return  # the run has ended
        if isinstance(report, Progress):
            self._progress[report.job] = report
            return
        if isinstance(report, JobWarning):
            if report.text not in self._remarks:
                self._remarks.add(report.text)
                self.note(report.text)
            return
        self._progress.pop(report.job, None)
        self._record(report)
        if isinstance(report, events.EpochFinished):
            self._review(self._state.jobs[report.job])
        if isinstance(report, events.JobEnded):
            del self._slots[report.job]
            if report.outcome == "disk_full":
                self._write_failure = report.cause
            self._study.update(self._state)

    def wants_ended(self, job: int) -> bool:
        running = self._state.jobs.get(job)
        return running is not None and self._state.trials[running.trial].was_dropped

    def lose_node(self, name: str) -> None:
        """Record a lost node. Its trials are not to blame, and go on from their last epochs."""
        state = self._state
        if state.ended:
            return
        for job in [number for number, it in state.jobs.items() if it.node.name == name]:
            self.receive(events.JobEnded(job=job, outcome="interrupted", cause="its node was lost"))
        self._record(events.NodeLost(node=name))
        if not state.nodes:
            self._end(events.RunEnded(ending="cluster_lost"))

    def note(self, text: str) -> None:
        self._observer.note(text)

    def is_over(self) -> bool:
        state = self._state
        if state.ended:
            return True
        if self._write_failure:
            self._folder.free_spare_room()
            self._end(events.RunEnded(ending="disk_full", detail=self._write_failure))
        elif self._stop.is_set() or self._folder.stop_request.exists():
            self._end(events.RunEnded(ending="stopped"))
        elif self._clock.left_for_work_s <= 0 or (self._only_plan and state.is_planned):
            self._end(state.search_ending or events.RunEnded(ending="budget"))
        else:
            if self._clock.elapsed_s - state.elapsed_s > _TICK_INTERVAL_S:
                self._record(events.Tick())
            self._observer.still_running(state, self._clock.left_s, self._progress)
        return state.ended is not None

    def close(self) -> None:
        """Tidy up, once no job runs any more."""
        for trial in self._state.trials:
            self._drop_spent_checkpoint(trial.number)
        self._study.update(self._state)

    def _review(self, job: OpenJob) -> None:
        if job.kind == "train":
            with self._threads.limit(limits=1):
                dropped = self._planner.give_up(self._state, job.trial)
            if dropped:
                self._record(dropped)

    def _start(self, request: JobRequest) -> Job:
        state, prepared = self._state, self._prepared
        trial, node = state.trials[request.trial], state.hardware.by_name[request.node]
        paths, slots = prepared.node_paths[node.name], self._free_slots(node)[: trial.ranks]
        sharing = sum(len(it.slots) for it in state.nodes if it.host == node.host)
        has_ram_limit = state.spec.limits.max_ram_bytes is not None
        seed = state.spec.seed if request.seed is None else request.seed
        recorded = next((it.epochs for it in trial.later_runs if it.seed == request.seed), 0)
        fidelity = state.fidelity_of(request.seed)
        # Probes and timings draw from all the data: a part that fits the page cache loads faster.
        data = paths.data
        if request.kind in ("train", "retrain"):
            data = self._saved_part(fidelity.portions).get(node.name, data)
        job = Job(
            id=state.job_count,
            kind=request.kind,
            task=paths.task,
            run=self._command_run(request, data),
            data_index=data.index,
            wants_score=request.wants_score,
            score_index=data.confirming_index,
            cache=paths.cache,
            knobs=trial.knobs | (request.speed or {}),
            weights=prepared.runner.weights_file(prepared.weights, trial.knobs),
            epochs=fidelity.epochs,
            seed=seed,
            checkpoint=self._folder.checkpoint(trial.number, request.seed).absolute(),
            epochs_recorded=recorded if request.kind == "retrain" else len(trial.curve),
            last_epoch=request.last_epoch,
            validated_epochs=request.validated_epochs(state),
            measure_s=request.measure_s,
            is_whole_pass=request.is_whole_pass,
            checks_memory=request.kind == "probe" or (not trial.measurements and has_ram_limit),
            times_saving=request.kind == "timing" and state.plan is None,
            give_up_s=request.give_up_s,
            device=state.hardware.device,
            device_name=node.device_name,
            node=node.name,
            cores=tuple(core for slot in slots for core in node.slots[slot]),
            threads=len(node.slots[0]),
            limits=state.spec.limits,
            ram_share_bytes=paths.ram_bytes * trial.ranks // sharing,
            log=self._folder.log(trial.number).absolute(),
            scratch=paths.scratch,
        )
        self._slots[job.id] = slots
        self._record(request.started_as(job.id))
        return job

    def _command_run(self, request: JobRequest, data: JobData) -> CommandRun | None:
        state, runner = self._state, self._prepared.runner
        loader = state.training_loader
        if request.kind in ("probe", "timing"):
            # Times are compared, so all are taken in the way that the first was.
            uses_hook = loader is not None or not any(it.last_timing for it in state.trials)
            has_steps = not state.needs_epochs
            return runner.command_run(data, has_steps=has_steps, uses_hook=uses_hook, loader=loader)
        return runner.command_run(
            data,
            trial_dir=self._folder.trial_dir(request.trial, request.seed).absolute(),
            data_fraction=state.fidelity_of(request.seed).train_items / state.spec.data.train,
            wants_timing=state.trials[request.trial].last_timing is None,
            uses_hook=loader is not None,
            loader=loader,
        )

    def _free_slots(self, node: Node) -> list[int]:
        jobs = [number for number, job in self._state.jobs.items() if job.node == node]
        taken = {slot for job in jobs for slot in self._slots[job]}
        return [slot for slot in range(len(node.slots)) if slot not in taken]

    def _saved_part(self, portions: Portions) -> dict[str, JobData]:
        """A node is missing only if it has just died, and then its job never starts."""
        if portions not in self._parts:
            self._parts[portions] = self._prepared.machines.save_part(portions)
        return self._parts[portions]

    def _end(self, ended: events.RunEnded) -> None:
        outcome: events.Outcome = "out_of_budget" if ended.ending == "budget" else "interrupted"
        for job in list(self._state.jobs):
            self._record(events.JobEnded(job=job, outcome=outcome))
        self._record(ended)

    def _record(self, event: events.Event) -> None:
        state = self._state
        entry = events.Entry(at=time.time(), elapsed_s=self._clock.elapsed_s, event=event)
        self._store(entry)
        job = state.jobs.get(getattr(event, "job", -1))
        trial = job.trial if job else getattr(event, "trial", None)
        state.apply(entry)
        if trial is not None and isinstance(event, events.JobEnded | events.TrialDropped):
            self._drop_spent_checkpoint(trial)
        self._observer.event_recorded(state, event, trial)

    def _store(self, entry: events.Entry) -> None:
        """After one entry is lost none may follow it, or the journal would have a gap."""
        for _ in range(0 if self._has_gap else 2):
            try:
                self._journal.append(entry)
            except JournalWriteError as error:
                self._write_failure = str(error)
                self._folder.free_spare_room()
            else:
                return
        self._has_gap = True

    def _drop_spent_checkpoint(self, number: int) -> None:
        if self._has_gap:
            return
        trial, is_finished = self._state.trials[number], self._state.phase == "finished"
        # A stopped trial goes on if the sweep is given more time.
        if trial.was_dropped or trial.status not in ("paused", "running", "stopped"):
            self._folder.checkpoint(number).unlink(missing_ok=True)
        for run in trial.later_runs:
            if run.score or run.failure or is_finished:
                self._folder.checkpoint(number, run.seed).unlink(missing_ok=True)
