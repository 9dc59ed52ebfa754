"""What a running command shows: a line for each result, and on a terminal a live panel."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from sweeper.base.text import counted, printable
from sweeper.base.units import format_duration
from sweeper.cli.terminal import GAP, Terminal, text_table
from sweeper.cli.views.front import fitted_knobs
from sweeper.config.goal import format_metric
from sweeper.config.knobs import KnobValues, format_knobs
from sweeper.report import summary
from sweeper.report.comparison import differing_knobs
from sweeper.report.notices import notices, pressing_notices
from sweeper.report.plan import (
    budget_warning,
    describe_ablation,
    describe_fidelity,
    describe_raise,
    plan_lines,
    too_little_added,
)
from sweeper.report.recommendation import score_and_time
from sweeper.report.timing import format_epoch_time
from sweeper.report.trial_table import trial_rows
from sweeper.state import events
from sweeper.state.front import shown_front
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from sweeper.worker.job import Progress, describe_activity
from sweeper.workload.observer import Observer

_REDRAW_INTERVAL_S = 0.5
_PIPED_INTERVAL_S = 60.0  # the longest that a log stays silent
_READING_INTERVAL_S = 5.0
_WORKING_INTERVAL_S = 15.0
_MOST_FRONT_ROWS = 8
_BAR_WIDTH = 40
_OUT_OF_TIME = ("budget", "nothing_fits")
_NOTHING_TRAINED = "The added time was too short to train anything. Resume with a larger --budget."


class ProgressDisplay(Observer):
    """Prints what a command is doing: in a live panel on a terminal, else as occasional lines."""

    def __init__(self, out: Terminal, live: Live | None) -> None:
        self._out, self._live, self._working = out, live, ""
        self._drawn_at = self._printed_at = time.monotonic()
        self._has_told_plan = self._has_warned = self._is_resumed_in_vain = False
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        self.notes.append(text)
        self._out.prose(text)

    def reading_data(self, done: int, total: int) -> None:
        found = f"Found {counted(done, 'file')}"
        text = f"Reading data: {done:,} of {total:,} files" if total else found
        if self._live and done == total:
            self._live.update(Text("Checking what was read..."), refresh=True)
        elif self._is_due(_READING_INTERVAL_S):
            self._show(Group(Text(text), ProgressBar(total or None, done, _BAR_WIDTH)), text)

    def working(self, text: str) -> None:
        if (self._live or text != self._working) and self._is_due(_WORKING_INTERVAL_S):
            self._working = text
            self._show(Text(printable(text)), text)

    def sweep_started(
        self, folder: SweepFolder | None, state: SweepState, shared: KnobValues
    ) -> None:
        if folder:
            self._out.labelled({"Sweep": str(folder.path)}, "bold")
        if state.ablation:
            self._out.prose(describe_ablation(state, state.ablation))
        else:
            budget = format_duration(state.budget_s)
            self._out.line(f"Budget: {budget}" if folder else f"Dry run, budget {budget}")
            plan = plan_lines(state) if state.is_planned else []
            for line in [*summary.setting(state, shared), *plan]:
                self._out.prose(line)
            pressing = pressing_notices(state)
            for notice in notices(state):
                if notice not in pressing:
                    self._out.prose(notice)
            for notice in filter(None, [*pressing, too_little_added(state)]):
                self._out.prose(f"! {notice}", "yellow")
            self._is_resumed_in_vain = state.job_count > 0 and state.stage == "plan"
        if self._live:
            text = "Starting..." if state.address else "Starting Ray..."
            self._live.update(Text(text), refresh=True)

    def event_recorded(self, state: SweepState, event: events.Event, trial: int | None) -> None:
        if isinstance(event, events.BudgetPlanned):
            self._tell_plan(state)
        stamp = f"[{format_duration(state.elapsed_s):>6}]"
        if isinstance(event, events.FidelityRaised):
            self._out.prose(f"{stamp} {describe_raise(state, event)}")
        if isinstance(event, events.StageStarted) and event.stage == "confirm":
            self._out.prose(f"{stamp} the search is over")
        if isinstance(event, events.NodeLost):
            left = counted(state.slot_count, "slot")
            self._out.prose(f"{stamp} node {event.node} was lost; {left} left", "yellow")
        if isinstance(event, events.EpochFinished):
            self._is_resumed_in_vain = False
        is_out_of_time = isinstance(event, events.RunEnded) and event.ending in _OUT_OF_TIME
        if is_out_of_time and self._is_resumed_in_vain:
            self._out.prose(f"! {_NOTHING_TRAINED}", "yellow")
        if trial is not None and (text := _describe_event(state, event, trial)):
            name = "baseline" if state.trials[trial].is_baseline else f"trial {trial}"
            line = f"{stamp} {name} {text}"
            knobs = _knobs_after(state, event, trial, self._out.width - len(line) - GAP)
            self._out.prose(f"{line}  {knobs}".rstrip())
            self._printed_at = time.monotonic()

    def still_running(
        self, state: SweepState, left_s: float, progress: Mapping[int, Progress]
    ) -> None:
        if not self._is_due(_PIPED_INTERVAL_S):
            return
        whole = "" if state.ablation else f" of {format_duration(state.budget_s)}"
        left = f"{format_duration(max(left_s, 0))}{whole} left"
        jobs = [_activity(state, job, progress.get(job)) for job in state.jobs]
        self._show(_panel(state, left, jobs), "; ".join([left, *jobs]))

    def epoch_trained(self, epoch: events.Epoch, epochs: int) -> None:
        one_offs_s = {"Filling the cache": epoch.cache_fill_s, "Compiling": epoch.compile_s}
        for what, time_s in one_offs_s.items():
            if time_s:
                self._out.line(f"{what} took {format_duration(time_s)}, which no epoch is charged.")
        self._printed_at = time.monotonic()
        figures = [f"score {format_metric(epoch.metric)}"] if epoch.is_scored else []
        figures += [] if epoch.train_loss is None else [f"loss {epoch.train_loss:.3f}"]
        figures.append(format_duration(epoch.train_time_s))
        if epoch.val_time_s:
            figures[-1] += f" to train and {format_duration(epoch.val_time_s)} to validate"
        self._out.line(f"epoch {epoch.number}/{epochs}: {', '.join(figures)}")
        if self._live:
            self._live.update(Text(), refresh=True)

    def _tell_plan(self, state: SweepState) -> None:
        """Print the plan, or of a second one only what has changed."""
        lines, warning = plan_lines(state), budget_warning(state)
        if self._has_told_plan:
            self._out.prose(lines[0].replace("Plan:", "After more probes, the plan is:"))
        else:
            self._out.prose(" ".join(lines))
        if warning and not (self._has_told_plan and self._has_warned):
            self._out.prose(f"! {warning}", "yellow")
        self._has_told_plan, self._has_warned = True, bool(warning)

    def _is_due(self, piped_interval_s: float) -> bool:
        if self._live:
            return time.monotonic() - self._drawn_at > _REDRAW_INTERVAL_S and self._out.refit()
        return time.monotonic() - self._printed_at > piped_interval_s

    def _show(self, panel: RenderableType, line: str) -> None:
        self._drawn_at = self._printed_at = time.monotonic()
        if self._live:
            self._live.update(panel, refresh=True)
        else:
            self._out.prose(line)


@contextmanager
def progress_on(out: Terminal) -> Iterator[ProgressDisplay]:
    """An observer that shows progress on `out` while the block runs."""
    if not out.is_live:
        yield ProgressDisplay(out, None)
        return
    with Live(
        console=out.console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as live:
        yield ProgressDisplay(out, live)


def _describe_event(state: SweepState, event: events.Event, number: int) -> str | None:
    trial = state.trials[number]
    job = state.jobs.get(getattr(event, "job", -1))
    if isinstance(event, events.EpochFinished) and job and job.kind == "retrain":
        found = event.epoch.score
        name = state.spec.metric_name
        how = f"with seed {job.seed}"
        if state.is_higher_run(job.seed):
            how = describe_fidelity(state, state.higher_fidelity)
        return f"{how}: {name} {format_metric(found.metric)}" if found else None
    is_last_epoch = isinstance(event, events.EpochFinished) and trial.status == "complete"
    if is_last_epoch or isinstance(event, events.CurveShared):
        return f"complete: {score_and_time(state, trial)}"
    if isinstance(event, events.TrialDropped) and not state.spec.traits.can_pause:
        return f"stopped in epoch {len(trial.curve) + 1}: {event.cause}"
    if isinstance(event, events.JobTimed):
        if trial.status == "complete" or state.stage == "confirm":
            return f"timed again: {format_duration(event.timing.epoch_time_s)} an epoch"
        if (trial.is_baseline or trial.origin == "stand_in") and job and not job.epochs:
            return f"timed: {format_epoch_time(trial)} an epoch"
    if isinstance(event, events.JobEnded) and event.cause:
        if trial.has_failed or trial.status == "stopped":
            return f"{trial.status}: {trial.cause}"
        if event.may_be_transient and not trial.cannot_be_timed:
            return f"will be tried once more: {event.cause}"
    return None


def _knobs_after(state: SweepState, event: events.Event, number: int, room: int) -> str:
    """What a line says of its trial's knobs: those unlike the baseline's, as far as they fit."""
    trial, job = state.trials[number], state.jobs.get(getattr(event, "job", -1))
    if job and job.kind in ("retrain", "timing") and trial.status == "complete":
        return ""
    if state.ablation:
        return format_knobs(trial.knobs, [state.ablation.knob])
    if trial.is_baseline or state.baseline is None:
        is_first = trial.has_failed or isinstance(event, events.JobTimed)
        return format_knobs(trial.knobs, summary.varied_knobs(state) if is_first else [])
    names = differing_knobs(state, trial, state.baseline)
    return (
        format_knobs(trial.knobs, names) if trial.has_failed else fitted_knobs(trial, names, room)
    )


def _activity(state: SweepState, job: int, progress: Progress | None) -> str:
    running = state.jobs[job]
    trial = state.trials[running.trial]
    doing = {
        "probe": "probing",
        "timing": "timing alone",
        "retrain": f"training again with seed {running.seed}",
        "train": f"epoch {min(len(trial.curve) + 1, state.epochs)}/{state.epochs}",
    }[running.kind]
    if state.is_higher_run(running.seed):
        doing = f"training again {describe_fidelity(state, state.higher_fidelity)}"
    if progress and progress.activity:
        doing = describe_activity(progress)
    elif progress and progress.share and running.kind == "train":
        doing += f" {progress.share:.0%}"
    scores = [epoch.metric for epoch in trial.curve if epoch.is_scored]
    if running.kind == "train" and scores and state.spec.has_metric:
        doing += f", {state.spec.metric_name} {format_metric(scores[-1])} so far"
    place = running.node.name and f" on {running.node.name}"
    return f"trial {trial.number}{place}: {doing}"


def _panel(state: SweepState, left: str, jobs: list[str]) -> RenderableType:
    complete = sum(trial.status == "complete" for trial in state.trials)
    demo = ", demo data" if state.spec.is_demo else ""
    parts: list[RenderableType] = [
        Text(f"\n{left}, {complete} of {len(state.trials)} trials complete{demo}", "bold"),
        *(Text(printable(f"  {job}")) for job in jobs),
    ]
    front = [point.trial for point in shown_front(state)][-_MOST_FRONT_ROWS:]
    if rows := trial_rows(state, front):
        cells = [
            (f"trial {row.trial.number}", row.metric, format_epoch_time(row.trial)) for row in rows
        ]
        parts.append(text_table(("Front so far", state.spec.metric_name, "Epoch"), cells))
    return Group(*parts)
