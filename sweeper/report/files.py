"""The result files of a sweep's folder."""

import csv
import io
from pathlib import Path
from typing import Any

from sweeper.core.config import format_config
from sweeper.core.state import SweepState
from sweeper.report.document import trial_facts
from sweeper.report.page import render_page
from sweeper.report.pareto import pareto_plot
from sweeper.report.pick_command import pick_invocation, script_of
from sweeper.report.png import draw_png
from sweeper.report.recommendation import config_of, default_pick
from sweeper.report.summary import ROLES, roles_of
from sweeper.store.folder import SweepFolder


def result_files(folder: SweepFolder, state: SweepState) -> dict[Path, str | bytes | None]:
    """Each file's content, the most needed first; None for one that should not exist."""
    pick, plot = default_pick(state), pareto_plot(state)
    config = format_config(config_of(state, folder.name, pick)) if pick else None
    invocation = pick_invocation(state, folder, pick.trial) if pick else None
    rendered = (
        {invocation.config: invocation.config_text} if invocation and invocation.config else {}
    )
    return {
        folder.recommended: config,
        folder.script: script_of(invocation) if invocation else None,
        **rendered,
        folder.table: _as_csv(trial_table(state)),
        folder.plot: draw_png(plot),
        folder.report: render_page(folder.name, state, plot, config),
    }


def trial_table(state: SweepState) -> list[dict[str, Any]]:
    roles = roles_of(state)
    rows = []
    for trial in state.trials:
        facts = trial_facts(state, trial) | trial.other_metrics
        facts |= {role: role in roles.get(trial.number, ()) for role in ROLES}
        facts["demo_data"] = state.spec.is_demo
        knobs = {f"knob_{name}" if name in facts else name: it for name, it in trial.knobs.items()}
        rows.append(facts | knobs)
    return rows


def _as_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row)) or ["number"]
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _as_cell(value) for column, value in row.items()} for row in rows)
    return text.getvalue()


def _as_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
