"""What `run`, `show`, `recommend` and `list` print of a sweep, as text or as JSON."""

from collections.abc import Sequence
from pathlib import Path

from sweeper.base.text import counted
from sweeper.base.units import format_duration
from sweeper.cli.terminal import Terminal
from sweeper.cli.views.explain import print_frames
from sweeper.config.config_file import Config
from sweeper.config.goal import format_metric
from sweeper.config.knobs import format_value
from sweeper.report import summary
from sweeper.report.commands import command_line, pick_invocation, resume_command
from sweeper.report.hypervolume import growth_of
from sweeper.report.notices import notices
from sweeper.report.outputs import document
from sweeper.report.plan import plan_lines
from sweeper.report.recommendation import Recommendation, default_recommendation, stated_metric
from sweeper.report.trial_table import columns_of, legend, trial_rows
from sweeper.results.sweep import Sweep
from sweeper.script.invocation import Invocation
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_MOST_FAILURES = 5
_WIDEST_TABLE = 160


def print_outcome(out: Terminal, sweep: Sweep, with_all_trials: bool = False) -> None:
    """Print a sweep's front, its pick and what to do next; for `show`, every trial too."""
    state = sweep.state
    if out.as_json:
        out.json(document.sweep_document(sweep.folder, state))
        return
    if with_all_trials:
        out.line(f"Sweep: {sweep.folder.path}", "bold")
        for line in [*summary.setting(state), *plan_lines(state)]:
            out.prose(line)
        out.line()
        _print_trials(out, state, state.trials)
    out.line()
    out.prose(summary.progress(state), "bold")
    recommendation = default_recommendation(state)
    if recommendation:
        _print_front(out, state)
        for note in legend(state, summary.front_trials(state)):
            out.prose(note, "dim")
        print_frames(out, state)
        out.line()
        _print_reasons(out, recommendation)
        if untrained := summary.untrained_values(state):
            out.prose(untrained)
    else:
        out.line("No trial has finished training, so there is no pick.")
        for trial in [trial for trial in state.trials if trial.cause][-_MOST_FAILURES:]:
            log = sweep.folder.log(trial.number)
            out.line(f"  trial {trial.number} {trial.status}: {trial.cause} ({log})")
    for notice in notices(state):
        out.prose(notice, "yellow")
    pick = recommendation.pick.trial if recommendation else None
    if pick and (invocation := pick_invocation(state, sweep.folder, pick)) and state.ended:
        out.line()
        _print_script(out, invocation)
    _print_next_steps(out, sweep, has_pick=recommendation is not None)


def print_dry_run(out: Terminal, state: SweepState) -> None:
    """Print how a dry run ended. The plan itself was printed when it was made."""
    if out.as_json:
        out.json(document.dry_run_document(state))
    elif state.plan:
        out.line("Nothing was trained or saved. Leave out --dry-run to start.")
    else:
        out.line("No configuration could be timed, so there is no plan.")


def print_recommendation(
    out: Terminal, sweep: Sweep, recommendation: Recommendation, config: Config, output: Path | None
) -> None:
    """Print a pick, its reasons, its knobs and how to train it."""
    state, pick = sweep.state, recommendation.pick
    invocation = pick_invocation(state, sweep.folder, pick.trial)
    if out.as_json:
        out.json(document.recommendation_document(state, recommendation, config, invocation))
        return
    _print_reasons(out, recommendation)
    out.line()
    baseline = recommendation.baseline.trial.knobs
    rows = [
        (name, format_value(value), "" if baseline[name] == value else format_value(baseline[name]))
        for name, value in config.knobs.items()
    ]
    out.table(("Knob", "Pick", "Baseline, where it differs"), rows)
    for notice in notices(state):
        out.prose(notice, "yellow")
    out.line()
    if invocation:
        _print_script(out, invocation)
    is_saved = state.ended and pick == default_pick(state) and sweep.folder.recommended.exists()
    if output or is_saved:
        out.line(f"Train it:  {command_line('train', output or sweep.folder.recommended)}")
    else:
        save = command_line("recommend", sweep.folder.path, "--trial", pick.trial.number)
        out.line(f"Save it:  {save} -o pick.yaml")


def print_sweeps(out: Terminal, sweeps: Sequence[Sweep]) -> None:
    """Print a row for each sweep."""
    if out.as_json:
        out.json({"sweeps": [document.sweep_overview(it.folder, it.state) for it in sweeps]})
    elif not sweeps:
        out.line("No sweeps here. Start one: sweeper run action_recognition --budget 3m")
    else:
        headings = ("Sweep", "State", "Trials", "Spent", "Pick", "Data")
        out.table(headings, [_sweep_row(sweep) for sweep in sweeps])


def _print_reasons(out: Terminal, recommendation: Recommendation) -> None:
    headline, *others = recommendation.reasons
    out.prose(headline, "bold")
    for reason in others:
        out.prose(reason)


def _print_script(out: Terminal, invocation: Invocation) -> None:
    out.line("The pick, to run yourself:")
    for line in invocation.shell_lines():
        out.line(f"  {line}")


def _print_trials(out: Terminal, state: SweepState, trials: Sequence[Trial]) -> None:
    columns = columns_of(state)
    rows = [
        (
            str(row.trial.number),
            row.roles if row.roles and row.status == "complete" else f"{row.status} {row.roles}",
            row.metric,
            *(column.cell(row.trial) for column in columns),
            " ".join(row.knobs) + (f"  ({row.trial.cause})" if row.trial.cause else ""),
        )
        for row in trial_rows(state, trials)
    ]
    out.table(("Trial", "", state.spec.metric_name, *(it.show for it in columns), "Knobs"), rows)


def _print_front(out: Terminal, state: SweepState) -> None:
    """Print the front with a column a trial, so that each knob can be followed along it."""
    trials, knobs = summary.front_trials(state), summary.varied_knobs(state)
    others = list(dict.fromkeys(name for trial in trials for name in trial.other_metrics))
    columns = columns_of(state)
    metric = state.spec.metric_name if state.spec.has_metric else "status"
    labels = ("Trial", "", metric, *others, *(column.front for column in columns), *knobs)
    by_trial = [
        (
            str(row.trial.number),
            row.roles,
            row.metric or row.status.replace("probed", "untrained"),
            *(
                format_metric(trial.other_metrics[name]) if name in trial.other_metrics else ""
                for name in others
            ),
            *(column.cell(row.trial) for column in columns),
            *(format_value(trial.knobs[name]) for name in knobs),
        )
        for trial, row in zip(trials, trial_rows(state, trials), strict=True)
    ]
    room = min(out.console.width, _WIDEST_TABLE) - max(map(len, labels))
    fitting = max(1, room // (2 + max(len(cell) for cells in by_trial for cell in cells)))
    for start in range(0, len(by_trial), fitting):
        headings, *rows = zip(labels, *by_trial[start : start + fitting], strict=True)
        rows = [row for row in rows if any(row[1:])]
        out.line()
        out.table(headings, rows)


def _print_next_steps(out: Terminal, sweep: Sweep, has_pick: bool) -> None:
    folder, state = sweep.folder, sweep.state
    ending = state.ended.ending if state.ended else None
    steps = {}
    file = state.spec.space_file
    if state.phase == "failed" and state.spec.command and file and not has_pick:
        steps["Mend that, then"] = command_line("run", file.path)
    elif state.phase in ("stopped", "interrupted", "failed"):
        label = {"disk_full": "Free some space, then", "failing": "Mend that, then"}
        label |= {"cluster_lost": "Start them, then"}
        steps[label.get(ending or "", "Go on")] = command_line("resume", folder.path)
    elif not has_pick and ending in ("budget", "nothing_fits"):
        steps["Add time"] = command_line("resume", folder.path, "--budget", "1h")
    if has_pick:
        if folder.report.exists():
            steps["The report"] = str(folder.report)
        steps["In MLflow"] = command_line("ui", folder.path)
        if state.spec.open_knobs:
            steps["What knobs do"] = command_line("explain", folder.path)
        if state.ended and folder.recommended.exists():
            steps["Train the pick"] = command_line("train", folder.recommended)
        else:
            steps["Save the pick"] = command_line("recommend", folder.path, "-o", "pick.yaml")
        if state.phase == "finished" and (growth := growth_of(state)).would_gain:
            out.prose(growth.verdict)
            steps["Add time"] = resume_command(state, folder)
    out.line()
    for name, command in steps.items():
        out.line(f"{name + ':':<15} {command}")


def _sweep_row(sweep: Sweep) -> tuple[str, ...]:
    state, pick = sweep.state, default_pick(sweep.state)
    score_and_time, fidelity = format_duration(pick.epoch_time_s) if pick else "", ""
    if pick and state.spec.has_metric:
        score_and_time = f"{format_metric(stated_metric(state, pick))} at {score_and_time}"
        fidelity = f" ({state.train_share:.0%}, {counted(state.epochs, 'epoch')})"
    return (
        str(sweep.folder.path),
        state.phase,
        str(len(state.trials)),
        "/".join(map(format_duration, summary.budget_use(state))),
        score_and_time,
        f"{state.spec.data_name}{fidelity}",
    )
