"""What `run`, `show`, `recommend` and `list` print of a sweep, as text or as JSON."""

from collections.abc import Sequence
from pathlib import Path

from sweeper.base.text import counted
from sweeper.base.units import format_duration
from sweeper.cli.terminal import Terminal
from sweeper.cli.views.explain import print_frames
from sweeper.cli.views.front import print_compact_front, print_full_front, print_trials
from sweeper.config.config_file import Config
from sweeper.config.goal import format_metric
from sweeper.config.knobs import format_value
from sweeper.report import summary
from sweeper.report.answer import answer_of, cautions_of
from sweeper.report.commands import command_line, pick_invocation, resume_flags
from sweeper.report.comparison import differing_knobs, metric_word
from sweeper.report.hypervolume import growth_of
from sweeper.report.notices import notices
from sweeper.report.outputs import document
from sweeper.report.plan import describe_fidelity, plan_lines
from sweeper.report.recommendation import Recommendation, default_recommendation, stated_metric
from sweeper.report.timing import format_epoch_time, why_baseline_is_slow
from sweeper.report.trial_table import legend
from sweeper.results.sweep import Sweep
from sweeper.script.invocation import Invocation
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState

_MOST_FAILURES = 5


def print_outcome(out: Terminal, sweep: Sweep, with_all: bool = False) -> None:
    """Print a sweep's answer, cautions, front and next steps; `with_all`, all that is known."""
    state = sweep.state
    if out.as_json:
        out.json(document.sweep_document(sweep.folder, state))
        return
    found = default_recommendation(state)
    if found:
        _print_answer(out, state, found)
        _print_changes(out, state, found)
    else:
        _print_no_pick(out, sweep)
    _print_cautions(out, state, found)
    if with_all:
        _print_everything(out, sweep, found)
    elif found:
        print_compact_front(out, state, found)
    if found and state.ended:
        _print_script(out, pick_invocation(state, sweep.folder, found.pick.trial))
    out.line()
    if found:
        out.prose(summary.progress(state))
    steps = _steps_to_go_on(sweep, found) | (_steps_with_pick(sweep, found) if found else {})
    if not with_all and state.trials:
        steps["All the details"] = command_line("show", sweep.folder.path, "--all")
    out.labelled(steps)


def print_dry_run(out: Terminal, state: SweepState) -> None:
    """Print how a dry run ended. The plan itself was printed when it was made."""
    if out.as_json:
        out.json(document.dry_run_document(state))
    elif state.plan:
        out.line("Nothing was trained or saved. Leave out --dry-run to start.")
    else:
        out.line("No configuration could be timed, so there is no plan.")


def print_recommendation(
    out: Terminal,
    sweep: Sweep,
    found: Recommendation,
    config: Config,
    output: Path | None,
    with_all: bool = False,
) -> None:
    """Print a pick and how to train it; `with_all`, every knob and reason too."""
    state, pick = sweep.state, found.pick
    invocation = pick_invocation(state, sweep.folder, pick.trial)
    if out.as_json:
        out.json(document.recommendation_document(state, found, config, invocation))
        return
    _print_answer(out, state, found)
    _print_changes(out, state, found, list(config.knobs) if with_all else None)
    _print_cautions(out, state, found)
    if with_all:
        _print_reasons(out, state, found)
    elif state.spec.has_metric:
        out.line()
        out.prose(f"Trials trained {describe_fidelity(state)}. --all gives every knob and reason.")
    _print_script(out, invocation)
    out.line()
    is_saved = state.ended and pick == default_pick(state) and sweep.folder.recommended.exists()
    if output or is_saved:
        saved = output or sweep.folder.recommended
        out.labelled({"Train it": command_line("train", saved, *_length_flag(state))})
    else:
        save = command_line("recommend", sweep.folder.path, "--trial", pick.trial.number)
        out.labelled({"Save it": f"{save} -o pick.yaml"})


def print_sweeps(out: Terminal, sweeps: Sequence[Sweep]) -> None:
    """Print each sweep's folder, with its state and its pick below."""
    if out.as_json:
        out.json({"sweeps": [document.sweep_overview(it.folder, it.state) for it in sweeps]})
        return
    if not sweeps:
        out.line("No sweeps here. Start one: sweeper run action_recognition --budget 3m")
    for sweep in sweeps:
        state = sweep.state
        spent, budget = map(format_duration, summary.budget_use(state))
        trials = f"{counted(len(state.trials), 'trial')} on {state.spec.data_name}"
        out.line(str(sweep.folder.path), "bold")
        out.prose(f"  {state.phase}: {trials}, in {spent} of {budget}")
        if pick := default_pick(state):
            result = f"{format_epoch_time(pick.trial)} an epoch"
            if state.spec.has_metric:
                score = f"{metric_word(state)} {format_metric(stated_metric(state, pick))}"
                result = f"{score} at {result}, {describe_fidelity(state)}"
            out.prose(f"  pick: {result}")


def _print_answer(out: Terminal, state: SweepState, found: Recommendation) -> None:
    for sentence in answer_of(state, found):
        out.prose(sentence, "bold")


def _print_changes(
    out: Terminal, state: SweepState, found: Recommendation, names: list[str] | None = None
) -> None:
    """Print the pick's knobs beside those it is compared with; by default, those that differ."""
    trial, other = found.pick.trial, found.anchor.trial
    if names := names or differing_knobs(state, trial, other):
        rows = [(it, format_value(other.knobs[it]), format_value(trial.knobs[it])) for it in names]
        out.line()
        theirs = "Baseline" if other.is_baseline else "Stand-in"
        out.table(("Knob", theirs, f"Trial {trial.number}"), rows)


def _print_no_pick(out: Terminal, sweep: Sweep) -> None:
    state = sweep.state
    out.prose(summary.progress(state), "bold")
    out.line("No trial has finished training, so there is no pick.")
    for trial in [trial for trial in state.trials if trial.cause][-_MOST_FAILURES:]:
        out.prose(f"  trial {trial.number} {trial.status}: {trial.cause}")
        out.labelled({"    its log": str(sweep.folder.log(trial.number))})


def _print_cautions(out: Terminal, state: SweepState, found: Recommendation | None) -> None:
    if cautions := cautions_of(state, found):
        out.line()
    for caution in cautions:
        out.prose(f"! {caution}", "yellow")


def _print_reasons(out: Terminal, state: SweepState, found: Recommendation | None) -> None:
    """Print what the answer and the cautions have left unsaid."""
    said = {*cautions_of(state, found), why_baseline_is_slow(state)}
    reasons = found.reasons[1:] if found else ()
    out.line()
    for sentence in (*reasons, *notices(state)):
        if sentence not in said:
            out.prose(f"- {sentence}")


def _print_everything(out: Terminal, sweep: Sweep, found: Recommendation | None) -> None:
    state = sweep.state
    _print_reasons(out, state, found)
    if found:
        verdict, untrained = growth_of(state).verdict, summary.untrained_values(state)
        out.prose(f"- {verdict}")
        if untrained and "no trial was trained with" not in verdict:
            out.prose(f"- {untrained}")
        print_full_front(out, state)
        for note in legend(state, summary.front_trials(state)):
            out.prose(note, "dim")
        print_frames(out, state)
    out.line()
    out.labelled({"Sweep": str(sweep.folder.path)})
    for line in [*summary.setting(state), *plan_lines(state)]:
        out.prose(line)
    out.line()
    print_trials(out, state)


def _print_script(out: Terminal, invocation: Invocation | None) -> None:
    if invocation:
        out.line()
        out.line("The pick, to run yourself:")
        for line in invocation.shell_lines():
            out.line(f"  {line}")


def _steps_to_go_on(sweep: Sweep, found: Recommendation | None) -> dict[str, str]:
    """The command that carries on a sweep which ended too soon, by its label."""
    folder, state = sweep.folder, sweep.state
    ending, file = state.ended.ending if state.ended else "", state.spec.space_file
    if state.phase == "failed" and state.spec.command and file and not found:
        return {"Mend that, then": command_line("run", file.path)}
    if state.phase in ("stopped", "interrupted", "failed"):
        label = {"disk_full": "Free some space, then", "failing": "Mend that, then"}
        label |= {"cluster_lost": "Start them, then"}
        return {label.get(ending, "Go on"): command_line("resume", folder.path)}
    if not found and ending in ("budget", "nothing_fits"):
        return {"Add time": command_line("resume", folder.path, "--budget", "1h")}
    return {}


def _steps_with_pick(sweep: Sweep, found: Recommendation) -> dict[str, str]:
    folder, state, steps = sweep.folder, sweep.state, {}
    if state.ended and folder.recommended.exists():
        steps["Train the pick"] = command_line("train", folder.recommended, *_length_flag(state))
    else:
        steps["Save the pick"] = command_line("recommend", folder.path, "-o", "pick.yaml")
    if rival := found.near_miss:
        saving = ("--trial", rival.number, "-o", "pick.yaml")
        steps[f"Or save trial {rival.number}"] = command_line("recommend", folder.path, *saving)
    if folder.report.exists():
        steps["The report"] = str(folder.report)
    if folder.plot.exists():
        steps["The plot"] = str(folder.plot)
    steps["In MLflow"] = command_line("ui", folder.path)
    if state.spec.open_knobs:
        steps["What knobs do"] = command_line("explain", folder.path)
    if state.phase == "finished" and growth_of(state).would_gain:
        steps["Search longer"] = command_line("resume", folder.path, *resume_flags(state))
    return steps


def _length_flag(state: SweepState) -> tuple[object, ...]:
    """Shows the length where the sweep chose it, since a real run is mostly longer."""
    is_open = state.spec.target_epochs is None and state.spec.traits.controls_epochs
    return ("--epochs", state.run_epochs) if is_open else ()
