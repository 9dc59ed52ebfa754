"""What runs are called in MLflow, and their descriptions."""

import re
from collections.abc import Sequence

from sweeper.base.text import counted, printable
from sweeper.config.goal import format_metric
from sweeper.config.knobs import format_knobs
from sweeper.config.space import Choice
from sweeper.report import summary
from sweeper.report.commands import train_command
from sweeper.report.notices import notices
from sweeper.report.plots import pareto
from sweeper.report.recommendation import default_recommendation
from sweeper.report.timing import format_epoch_time
from sweeper.report.trial_table import trial_rows
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial
from sweeper.store.folder import SweepFolder

_NAMING_KNOBS = 3
_LONGEST_NAME = 120
_LONGEST_SUMMARY = 7500
_MOST_FRONT_ROWS = 10
# The plot's colours, by the first of these roles that a trial has.
RUN_COLOURS = {
    "pick": pareto.PICK_COLOUR,
    "front": pareto.FRONT_COLOUR,
    "baseline": pareto.BASELINE_COLOUR,
    "unconfirmed": pareto.FAINT_COLOUR,
    "overruled": pareto.FAINT_COLOUR,
    "": pareto.OTHER_COLOUR,
}


def run_colour(roles: Sequence[str]) -> str:
    """The colour of a trial's run in MLflow's charts."""
    return next(colour for role, colour in RUN_COLOURS.items() if role in (*roles, ""))


def trial_run_name(state: SweepState, trial: Trial, roles: Sequence[str] = ()) -> str:
    """A trial's role and name, with the learning knobs that list most values.

    The role comes first, as MLflow cuts names short. Speed knobs may yet change.
    """
    spec = state.spec

    def listed(name: str) -> float:
        domain = spec.space.domains[name]
        return domain.size if isinstance(domain, Choice) else 2.5  # before switches only

    learning = [name for name in spec.open_knobs if name not in spec.speed_knobs]
    chosen = sorted(learning, key=listed, reverse=True)[:_NAMING_KNOBS]
    knobs = format_knobs(trial.knobs, [name for name in learning if name in chosen])
    name = "baseline" if trial.is_baseline else f"trial {trial.number}"
    if trial is summary.stand_in_of(state):
        name = "stand-in"
    name = printable(f"{name}: {knobs}" if knobs else name)[:_LONGEST_NAME]
    role = next((it for it in ("pick", "front", "unconfirmed", "overruled") if it in roles), None)
    return f"{role}, {name}" if role else name


def retraining_note(trial: Trial, curve_name: str) -> str:
    """The description of a trial whose score is not where its learning curve ends."""
    assert trial.metric is not None and trial.search_metric is not None
    return (
        f"Compare trials by `score`: {format_metric(trial.metric)}, from "
        f"{counted(len(trial.confirmed), 'confirming run')}. `{curve_name}` is the learning curve "
        f"of the first run alone, which ended at {format_metric(trial.search_metric)}."
    )


def description(folder: SweepFolder, state: SweepState) -> str:
    """The sweep's summary in Markdown. Whole paragraphs are left off the end if it is too long."""
    paragraphs = ["No trial has finished training."]
    if found := default_recommendation(state):
        trial = found.pick.trial
        command = train_command(state, folder, trial)
        paragraphs = [
            f"**{_as_markdown(found.headline)}**",
            *map(_as_markdown, (*found.context, *found.warnings)),
            "\n".join(f"    {line}" for line in printable(command).splitlines()),
            _front_table(state),
            *map(_as_markdown, found.details),
        ]
    paragraphs += map(_as_markdown, notices(state))
    paragraphs = list(dict.fromkeys(paragraphs))
    while len(text := "\n\n".join(paragraphs)) > _LONGEST_SUMMARY and len(paragraphs) > 1:
        paragraphs.pop()
    return text[:_LONGEST_SUMMARY]


def _front_table(state: SweepState) -> str:
    rows = trial_rows(state, summary.front_trials(state))
    others = [row for row in rows if row.roles == "front"][-_MOST_FRONT_ROWS:]
    cells = [
        (trial_run_name(state, row.trial), row.roles, row.metric, format_epoch_time(row.trial))
        for row in rows
        if row.roles != "front" or row in others
    ]
    lines = [
        ("Run", "", summary.score_name(state) if state.spec.has_metric else "", "Epoch"),
        ("---",) * 4,
        *cells,
    ]
    return "\n".join(f"| {' | '.join(map(_as_markdown, line))} |" for line in lines)


def _as_markdown(text: str) -> str:
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace("\n", " ")
    return re.sub(r"([\\`*_\[\]#!])", r"\\\1", text).replace("|", "&#124;").replace("~", "&#126;")
