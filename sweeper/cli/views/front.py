"""A sweep's front and trials as tables for the terminal."""

from collections.abc import Sequence

from sweeper.base.text import counted
from sweeper.cli.terminal import GAP, Terminal
from sweeper.config.goal import format_metric
from sweeper.config.knobs import format_knobs, format_value
from sweeper.report import summary
from sweeper.report.comparison import differing_knobs
from sweeper.report.plan import describe_fidelity
from sweeper.report.recommendation import Recommendation
from sweeper.report.timing import cost_columns, format_epoch_time
from sweeper.report.trial_table import columns_of, mark_legend, trial_rows
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_MOST_FRONT_ROWS = 8


def fitted_knobs(trial: Trial, names: Sequence[str], room: int) -> str:
    """As many of a trial's knobs as fit in `room` columns, and how many more there are."""
    for count in range(len(names), 0, -1):
        more = f" and {len(names) - count} more" if names[count:] else ""
        if len(text := format_knobs(trial.knobs, names[:count]) + more) <= room:
            return text
    return counted(len(names), "knob") if names else ""


def print_compact_front(out: Terminal, state: SweepState, found: Recommendation) -> None:
    """Print a row for each trial of the front, with what sets it apart from the pick."""
    pick, trials = found.pick.trial, summary.front_trials(state)
    if len(trials) < 2:
        return
    shown = _spread_over(trials, always=[pick, found.anchor.trial, found.baseline.trial])
    costs, has_metric = cost_columns(state), state.spec.has_metric
    headings = ["Trial", "", *([state.spec.metric_name] if has_metric else []), "Epoch", *costs]
    rows = [
        [
            str(trial.number),
            "" if row.roles == "front" else row.roles.removeprefix("front, "),
            *([row.metric or _why_unscored(trial)] if has_metric else []),
            format_epoch_time(trial),
            *(cell(trial) for cell in costs.values()),
        ]
        for trial, row in zip(shown, trial_rows(state, shown), strict=True)
    ]
    room = out.width - sum(
        GAP + max(map(len, column)) for column in zip(headings, *rows, strict=True)
    )
    for trial, cells in zip(shown, rows, strict=True):
        cells.append(fitted_knobs(trial, differing_knobs(state, trial, pick), room))
    out.line()
    title = f"The best score at each speed, as measured {describe_fidelity(state)}"
    part = f" ({len(shown)} of {len(trials)} trials)" if len(shown) < len(trials) else ""
    out.prose(f"{title if has_metric else 'The fastest trials'}{part}:")
    out.table([*headings, "Differs from the pick in"], rows)
    stated, measured = map(format_metric, (found.score.value, found.score.measured))
    if has_metric and stated != measured:
        luck = "without the luck of being chosen among many trials"
        out.prose(f"The pick measured {measured}; {stated} is its score {luck}.", "dim")
    for note in mark_legend(state, shown):
        out.prose(note, "dim")


def print_full_front(out: Terminal, state: SweepState) -> None:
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
    room = out.width - max(map(len, labels))
    fitting = max(1, room // (GAP + max(len(cell) for cells in by_trial for cell in cells)))
    for start in range(0, len(by_trial), fitting):
        headings, *rows = zip(labels, *by_trial[start : start + fitting], strict=True)
        rows = [row for row in rows if any(row[1:])]
        out.line()
        out.table(headings, rows)


def print_trials(out: Terminal, state: SweepState) -> None:
    """Print a row for every trial. The baseline's has all the varied knobs."""
    columns, baseline, rows = columns_of(state), state.baseline, []
    for row in trial_rows(state, state.trials):
        trial, names = row.trial, summary.varied_knobs(state)
        if baseline and trial is not baseline:
            names = differing_knobs(state, trial, baseline)
        cause = f" ({trial.cause})" if trial.cause else ""
        status = "" if row.roles and row.status == "complete" else row.status
        rows.append(
            (
                str(trial.number),
                f"{status} {row.roles}".strip(),
                row.metric,
                *(column.cell(trial) for column in columns),
                (format_knobs(trial.knobs, names) + cause).strip(),
            )
        )
    headings = ("Trial", "", state.spec.metric_name, *(it.show for it in columns))
    out.table((*headings, "Knobs, where not the baseline's"), rows)


def _spread_over(trials: list[Trial], always: list[Trial]) -> list[Trial]:
    """A few of many trials, from end to end."""
    if len(trials) <= _MOST_FRONT_ROWS:
        return trials
    numbers = {trial.number for trial in always}
    others = [trial.number for trial in trials if trial.number not in numbers]
    steps = _MOST_FRONT_ROWS - len(numbers) - 1
    numbers |= {others[round(step * (len(others) - 1) / steps)] for step in range(steps + 1)}
    return [trial for trial in trials if trial.number in numbers]


def _why_unscored(trial: Trial) -> str:
    return trial.status if trial.has_failed else "no score"
