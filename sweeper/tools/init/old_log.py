"""Reads the log or results file of an earlier training, in place of a brief run."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TypedDict

from sweeper.base.errors import BadInputError
from sweeper.config.secrets import masked
from sweeper.script.lines import OutputLine
from sweeper.script.programs.files import lines_of
from sweeper.script.programs.reading import read_log
from sweeper.script.result_file import read_rows
from sweeper.tools.init.brief_run import TABLES, Output, Table
from sweeper.tools.init.scores import Candidate


class LoggedEpoch(TypedDict):
    """An epoch of a log, with the lines that its score and its time came from."""

    epoch: int  # from 1
    score: float
    line_number: int | None  # None in a JSON document
    line: str
    epoch_time_s: float | None
    time_line_number: int | None
    time_line: str | None


def logged_output(path: Path, writes_to_trial_dir: bool) -> Output:
    """The file as a command's output. Without its own folder, a trial writes where this one is."""
    try:
        lines = list(lines_of(path))
        rows = read_rows(path) if path.suffix.lower() in TABLES else []
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}.") from None
    numbers = [line.number for line in lines]
    if rows:
        is_here = path.resolve().is_relative_to(Path.cwd())
        fixed = path.resolve().relative_to(Path.cwd()) if is_here else Path(path.name)
        name = Path("**", path.name) if writes_to_trial_dir else fixed
        rows = [row for row in rows if any(cell != "" for cell in row.values())] or rows
        numbers = [line.number for line in lines if line.text.strip(",;\t ")]
        has_a_line_a_row = len(numbers) - len(rows) in (0, 1)
        numbers = numbers[-len(rows) :] if has_a_line_a_row else []
        return Output(line_numbers=numbers, tables=[Table(name, writes_to_trial_dir, rows)])
    if path.suffix.lower() in TABLES:
        raise BadInputError(f"{path} has no rows: it is empty, or is not valid CSV or JSON.")
    # A bar's drawings share their line.
    redrawn = (
        number in numbers[at + 1 : at + 2] + numbers[max(at - 1, 0) : at]
        for at, number in enumerate(numbers)
    )
    return Output([*map(OutputLine, (line.text for line in lines), redrawn)], numbers)


def logged_epochs(
    path: Path, output: Output, score: Candidate, secrets: Collection[str]
) -> Iterator[LoggedEpoch]:
    """Each scored epoch, as a trial would read it, with its time if the log has one."""
    log, numbers = read_log(path), output.line_numbers
    first = min((it.number for it in log.epochs if it.number is not None), default=0)
    times = {
        place if it.number is None else it.number + (first == 0): it.time_s
        for place, it in enumerate(log.epochs, start=1)
    }
    for read in score.scores:
        time = times.get(read.epoch)
        yield LoggedEpoch(
            epoch=read.epoch,
            score=read.score,
            line_number=numbers[read.at] if numbers else None,
            line=masked(read.text.strip(), secrets),
            epoch_time_s=time.value if time else None,
            time_line_number=time.line_number if time else None,
            time_line=masked(time.text, secrets) if time else None,
        )
