"""Runs a command for a few steps an epoch, to see what it prints and writes."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.script.hook import Cut, Hook
from sweeper.script.kept_files import Tryout
from sweeper.script.lines import OutputLine
from sweeper.script.process import TerminalProcess
from sweeper.script.result_file import read_rows

LONGEST_S = 300.0
_POLL_S, _CHECK_INTERVAL_S = 0.05, 1.0
_MOST_LINES, _LARGEST_TABLE_BYTES, _MOST_TABLES = 50_000, 2**22, 50
TABLES = ".csv", ".tsv", ".json", ".jsonl"
_NO_RESULTS = re.compile(r"(?i)(^|[/_-])(args|opts?|cfg|config|h?params|checkpoint-\d+)[/_.]")
_EPOCH = re.compile(r"(?i)\W*epoch\W*\d")
_ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "TERM": "xterm",
    "WANDB_MODE": "disabled",  # it is no experiment to keep
    "COMET_MODE": "disabled",
}

Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    """A file of results."""

    path: Path  # from the trial's folder, or else from the command's
    is_in_trial_dir: bool
    rows: list[Row]


@dataclass
class Output:
    """What a training has printed and written, in a brief run or long ago."""

    lines: list[OutputLine] = field(default_factory=list)
    line_numbers: list[int] | None = None  # in a file
    tables: list[Table] = field(default_factory=list)
    training_from: int = 0  # the lines before this one came before any training
    epochs: int | None = None  # that it has begun, if that is known
    validates: bool | None = None
    exit_code: int | None = None  # None if it was stopped
    training_loader: str | None = None
    written: list[Path] = field(default_factory=list)  # in the command's folder


def run_briefly(
    arguments: Sequence[str],
    trial_dir: Path,
    cut: Cut,
    tryout: Tryout,
    has_enough: Callable[[Output], bool],
    on_line: Callable[[str], None],
) -> Output:
    """Runs until the command ends, it `has_enough`, or `LONGEST_S` have passed."""
    hook, output = Hook(trial_dir.with_suffix(".hook"), cut), Output()
    try:
        program = TerminalProcess(arguments, Path(), hook.environment(os.environ | _ENVIRONMENT))
    except OSError as error:
        raise BadInputError(f"cannot run {arguments[0]!r}: {error.strerror}.") from None
    arrivals: list[float] = []
    started_at = checked_at = time.monotonic()

    def update() -> Output:
        hook.read()
        passes, lines = hook.passes, zip(arrivals, output.lines, strict=True)
        starts = [it.started_at for it in passes] or [
            at for at, it in lines if _EPOCH.match(it.text)
        ]
        if starts:
            since_s = time.monotonic() - min(starts)
            tryout.cut_since = min(tryout.cut_since, time.time() - since_s - _POLL_S)
        if (training := hook.training) and not hook.obstacle:
            output.epochs, output.training_loader = len(training), training[0].loader
            output.validates = len(passes) > len(training)
            output.training_from = sum(at < training[0].started_at for at in arrivals)
        output.written = tryout.written()
        own = [it.relative_to(trial_dir) for it in trial_dir.rglob("*")]
        output.tables = _tables(trial_dir, own, True) + _tables(Path(), output.written, False)
        return output

    try:
        while program.exit_code is None and time.monotonic() - started_at < LONGEST_S:
            for line in program.read(_POLL_S) or ():
                on_line(line.text)
                output.lines.append(line)
                arrivals.append(time.monotonic())
            if time.monotonic() - checked_at > _CHECK_INTERVAL_S:
                if len(arrivals) > _MOST_LINES or has_enough(update()):
                    break
                checked_at = time.monotonic()
        output.exit_code = program.exit_code
    finally:
        program.end()
        update()
    return output


def _tables(folder: Path, names: list[Path], is_trial_dir: bool) -> list[Table]:
    tables = []
    wanted = (it for it in names if it.suffix in TABLES and not _NO_RESULTS.search(str(it)))
    for name in sorted(wanted, key=lambda it: (len(it.parts), it))[:_MOST_TABLES]:
        with suppress(OSError):
            if (folder / name).stat().st_size <= _LARGEST_TABLE_BYTES:
                tables.append(Table(name, is_trial_dir, read_rows(folder / name)))
    return tables
