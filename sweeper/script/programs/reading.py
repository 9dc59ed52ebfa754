"""Reads the log or the results file of a training that has already run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.config.command import ResultSource
from sweeper.script.lines import OutputLine
from sweeper.script.metrics import MetricsReader, UnreadableMetricError
from sweeper.script.programs.collector import collect
from sweeper.script.programs.files import Row, lines_of, table_of
from sweeper.script.programs.general import GENERAL, general_findings
from sweeper.script.programs.record import Finding, LogLine, TrainingLog
from sweeper.script.programs.table import Format, LogFormat, Score, TableFormat, known_programs
from sweeper.script.programs.timestamps import timestamp_findings
from sweeper.script.programs.wording import (
    is_of_validation,
    numbers_of,
    says_restart,
    scores_in_line,
    scores_in_row,
)

_HEAD_LINES = 20_000  # in which a program shows what it is, and prints its settings
_BY_PATTERN = Score(name="metric")


def read_log(path: Path, patterns: Sequence[str] = ()) -> TrainingLog:
    """Reads by `patterns` if there are any, else as the known program that wrote the file does.

    The usual wordings are tried for any other program, and where a known one gives no speed.
    """
    try:
        if patterns:
            found = _pattern_findings(lines_of(path), patterns)
            return collect(found, Format(scores=(_BY_PATTERN,)), None)
        rows = table_of(path)
        known = _known_table(rows) if rows else _known_log(path)
        if known and known.has_speed:
            return known
        lines = rows or ((line, None) for line in lines_of(path))
        # The Trainer's bars, which name no epoch, are of the whole run or of validation.
        findings = list(general_findings(lines, reads_bare_bars=not known))
        general = collect(findings, GENERAL, known.program if known else None)
        if not (known or rows or general.has_speed):
            findings += timestamp_findings(lines_of(path))
            findings.sort(key=lambda finding: finding.line.number)
            stamped = collect(findings, updated(GENERAL, time_includes_validation=True), None)
            return stamped if stamped.has_speed else general
        return known if known and not general.has_speed else general
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}.") from None
    except UnreadableMetricError as error:
        raise BadInputError(f"{path}: {error}.") from None


def _known_table(rows: list[tuple[LogLine, Row]]) -> TrainingLog | None:
    columns = {name for _, row in rows for name in row}
    for program in known_programs().values():
        for table in program.tables:
            if table.recognised_by and columns.issuperset(table.recognised_by):
                return collect(_row_findings(rows, table), table, program)
    return None


def _known_log(path: Path) -> TrainingLog | None:
    head = [line.text for line in islice(lines_of(path), _HEAD_LINES)]
    if any("sweeper:" in text and '"epoch_time_s"' in text for text in head):
        return None  # what the user reports to us wins
    for program in known_programs().values():
        if any(any(map(sign.search, head)) for sign in program.log.recognised_by):
            findings = _line_findings(lines_of(path), program.log, "\n".join(head))
            return collect(findings, program.log, program)
    return None


def _row_findings(rows: list[tuple[LogLine, Row]], table: TableFormat) -> Iterator[Finding]:
    for line, row in rows:
        values = numbers_of({name: row.get(column) for name, column in table.columns.items()})
        yield Finding(line, values, scores_in_row(row, table.scores))


def _line_findings(lines: Iterable[LogLine], log: LogFormat, head: str) -> Iterator[Finding]:
    for pattern in log.settings:
        for match in pattern.finditer(head):
            yield Finding(LogLine(0, match[0]), numbers_of(match.groupdict()))
    has_ended = False
    for line in lines:
        values: dict[str, float] = {}
        for pattern in log.lines:
            # Projects that grew from a known one print `Val Epoch: [3] Total time` too.
            if (found := pattern.search(line.text)) and not (
                "epoch" in pattern.groupindex and is_of_validation(line.text[: found.start()][-16:])
            ):
                values |= numbers_of(found.groupdict())
        has_ended &= not values.keys() & {"epoch_time_s", "step"}  # another run follows
        scores = {} if has_ended else scores_in_line(line.text, log.scores)
        if has_ended:
            values.pop("val_time_s", None)
        is_restart = says_restart(line.text)
        if values or scores or is_restart:
            yield Finding(line, values, scores, is_restart)
        has_ended |= bool(log.ends_at and log.ends_at.search(line.text))
        has_ended &= not is_restart


def _pattern_findings(lines: Iterable[LogLine], patterns: Sequence[str]) -> Iterator[Finding]:
    reader = MetricsReader(ResultSource(patterns=tuple(patterns)))
    for line in lines:
        for metrics in reader.of_line(OutputLine(line.text)):
            values = dict(metrics.values)
            scores = {_BY_PATTERN: values.pop("metric")} if "metric" in values else {}
            yield Finding(line, values, scores, replaces=True)
