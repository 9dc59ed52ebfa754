"""What runs are called in MLflow, and the description of the sweep's own."""

import hashlib
import re
from collections.abc import Mapping

from sweeper.base.text import printable
from sweeper.config.knobs import format_knobs
from sweeper.config.space import Choice
from sweeper.report import summary
from sweeper.report.commands import train_command
from sweeper.report.notices import notices
from sweeper.report.recommendation import default_recommendation
from sweeper.report.timing import format_epoch_time
from sweeper.report.trial_table import trial_rows
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial
from sweeper.store.folder import SweepFolder

_NAMING_KNOBS = 3
_LONGEST_NAME = 120
_LONGEST_SUMMARY = 7500
_MOST_CHARS = 8000  # that MLflow takes in a description
_MOST_FRONT_ROWS = 10
_TEXT = "mlflow.note.content"
_OUR_LINES = "mlflow.note.sweeperLines"  # the UI hides tags that begin with `mlflow.`


def trial_run_name(state: SweepState, trial: Trial) -> str:
    """A trial's name, with the learning knobs that list most values: speed knobs may yet change."""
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
    return printable(f"{name}: {knobs}" if knobs else name)[:_LONGEST_NAME]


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


def description_tags(our_text: str, tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that renew our part of a run's description. What the user typed there stays."""
    ours = [_digest(line) for line in our_text.splitlines() if line.strip()]
    known = {*ours, *tags.get(_OUR_LINES, "").split()}
    lines = tags.get(_TEXT, "").splitlines()
    typed = "\n".join(line for line in lines if _digest(line) not in known).strip("\n")
    paragraphs = our_text.split("\n\n")
    while len(text := "\n\n".join(filter(None, [*paragraphs, typed]))) > _MOST_CHARS and paragraphs:
        paragraphs.pop()
    return {_TEXT: text, _OUR_LINES: " ".join(ours)}


def _digest(line: str) -> str:
    return hashlib.sha256(line.strip().encode()).hexdigest()[:8]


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
