"""Drawing and writing the result files of a sweep's folder."""

import csv
import io
import stat
from pathlib import Path
from typing import Any

from sweeper.base.files import write_file
from sweeper.base.text import printable
from sweeper.config.config_file import format_config
from sweeper.report.commands import pick_invocation, script_of
from sweeper.report.outputs.trial_config import config_of
from sweeper.report.page.render import render_page
from sweeper.report.plots.pareto import pareto_plot
from sweeper.report.plots.png import draw_png
from sweeper.report.trial_table import trial_table
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder

ResultFiles = dict[Path, str | bytes | None]  # None for a file that should not exist


def result_files(folder: SweepFolder, state: SweepState) -> ResultFiles:
    """The content of each result file by its path, the most needed first."""
    pick, plot = default_pick(state), pareto_plot(state)
    config = format_config(config_of(state, folder.name, pick)) if pick else None
    invocation = pick_invocation(state, folder, pick.trial) if pick else None
    return {
        folder.recommended: config,
        folder.script: script_of(invocation, folder.path) if invocation else None,
        **({invocation.config: invocation.config_text} if invocation and invocation.config else {}),
        folder.table: as_csv(trial_table(state)),
        folder.plot: draw_png(plot),
        folder.report: render_page(folder, state, plot),
    }


def write_results(files: ResultFiles) -> None:
    """Write each file atomically, and remove those that should not exist."""
    for path, content in files.items():
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_file(path, content)
            if path.suffix == ".sh":
                path.chmod(path.stat().st_mode | stat.S_IXUSR)


def as_csv(rows: list[dict[str, Any]]) -> str:
    """Rows as CSV, with a column for every key that any of them has."""
    text = io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row)) or ["number"]
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writerow({column: _as_cell(column) for column in columns})
    writer.writerows({column: _as_cell(value) for column, value in row.items()} for row in rows)
    return text.getvalue()


def _as_cell(value: object) -> object:
    """Defuses text that starts like a formula, which a spreadsheet would run."""
    if not isinstance(value, str):
        return value
    text = printable(value)  # a bare carriage return would start a new row
    return f"'{text}" if value.lstrip().startswith(("=", "+", "-", "@")) else text
