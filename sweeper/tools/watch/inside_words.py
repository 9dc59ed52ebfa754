"""What was seen inside a script, in sentences and lines."""

from pathlib import Path

from sweeper.base.units import format_brief, format_size
from sweeper.tools.watch.inside import NOTABLE_WAIT, Inside, LoaderView, SlowLine
from sweeper.tools.watch.pace import Pace
from sweeper.tools.watch.remedies import LEAST_GAIN, Cures
from sweeper.tools.watch.sources import Sources

_DOMINANT = 0.3  # of loading
_WIDEST_SOURCE = 90


def time_lines(inside: Inside) -> list[str]:
    """The time of an epoch, its floor, and the time of validating."""
    pace = inside.training.pace
    text = f"An epoch takes {_time_and_wait(pace)}."
    if floor_s := inside.floor_s:
        times = pace.time_s / floor_s
        gain = f"{times:.1f}× as fast" if times >= LEAST_GAIN else "no clear gain"
        text += f" With no loading it would take {format_brief(floor_s)}: {gain}."
    return [text, *([_validation(inside.validation, inside)] if inside.validation else [])]


def causes(inside: Inside) -> dict[str, str]:
    """A sentence for each cause that only the hook can see, keyed by kind."""
    found, lines = {}, inside.training.lines
    if inside.loads_notably and lines and lines[0].fraction >= _DOMINANT:
        found["slow_line"] = f"{lines[0].fraction:.0%} of loading is {_place(lines[0])}."
    if inside.validation and inside.is_validation_slower:
        found["slow_validation"] = _validation(inside.validation, inside)
    return found


def line_sections(inside: Inside) -> dict[str, list[str]]:
    """The slow lines of each loader that is waited for, under their heading."""
    sections = {}
    if inside.loads_notably:
        sections["Where loading takes its time"] = _listing(inside.training)
    if inside.validation and inside.validation.pace.wait_share >= NOTABLE_WAIT:
        sections["Where loading for validation takes its time"] = _listing(inside.validation)
    return {heading: lines for heading, lines in sections.items() if lines}


def large_source(sources: Sources) -> str:
    """Says that the files are too large, and leads up to the command that shrinks them."""
    sizes = (
        f"The files are {format_size(sources.size)}: {sources.times:.0f} times the pixels of the "
        f"{format_size(sources.input_size)} input."
    )
    if sources.refusal:
        return f"{sizes} Shrink them once. `sweeper prepare` cannot: {sources.refusal}"
    return f"{sizes} Unless it crops them at full size, train on a smaller copy:"


def remedy_rows(cures: Cures) -> list[tuple[str, ...]]:
    """The table of the changes that helped, headings first."""
    rows: list[tuple[str, ...]] = [("Speed-up", "Epoch", "Change", "")]
    for remedy in cures.remedies:
        figures = f"{remedy.speedup:.1f}×", format_brief(remedy.epoch_time_s or 0.0)
        warning = "may change accuracy" if remedy.may_change_accuracy else ""
        rows.append((*figures, remedy.arguments, warning))
    return rows


def other_attempts(cures: Cures) -> list[str]:
    """What did not help, and what was not timed."""
    gains = ", ".join(f"{it.arguments} ({it.speedup:.2f}×)" for it in cures.no_help)
    lines = [f"No clear gain: {gains}."] if gains else []
    if late := ", ".join(it.arguments for it in cures.not_measured if not it.failure):
        lines.append(f"Not timed, for want of time: {late}. Raise --budget.")
    failed = (it for it in cures.not_measured if it.failure)
    return [*lines, *(f"Not timed: {it.arguments}, because {it.failure}." for it in failed)]


def _time_and_wait(pace: Pace) -> str:
    time = f"{'about ' if pace.is_estimated else ''}{format_brief(pace.time_s)}"
    return f"{time}, {pace.wait_share:.0%} of it waiting for data"


def _validation(view: LoaderView, inside: Inside) -> str:
    longer = " That is longer than training." if inside.is_validation_slower else ""
    return f"Validating takes {_time_and_wait(view.pace)}.{longer}"


def _listing(view: LoaderView) -> list[str]:
    lines = []
    for line in view.lines:
        lines.append(f"{line.fraction:4.0%}  {_place(line)}")
        if line.source:
            lines.append(f"        {line.source[:_WIDEST_SOURCE]}")
        lines += [f"        {share:.0%} in {call}" for call, share in line.calls.items()]
    return lines


def _place(line: SlowLine) -> str:
    path = Path(line.path)
    shown = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return f"{shown.rpartition('-packages/')[2]}:{line.line}, in {line.function}"
