"""Epoch times and rates from the log of a training that has already run."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.config.command import ResultSource
from sweeper.script.lines import LineSplitter, OutputLine
from sweeper.script.metrics import Metrics, MetricsReader, UnreadableMetricError
from sweeper.script.result_file import rows_of

_NUMBER = r"\d[\d,]*(?:\.\d+)?"
_CLOCK = r"(?:\d+ days?, *)?\d+(?::\d+){1,2}(?:\.\d+)?"
_AMOUNT = r"\d+(?:\.\d+)?(?: ?(?:ms|s|min|m|h)\b)?(?: ?\d+(?:\.\d+)?s\b)?"
_TIME = rf"[\s:=]*(?P<epoch_time_s>{_CLOCK}|{_AMOUNT})"
_THINGS = r"(?:samples|images|imgs?|examples|clips|videos)"
_USUAL = ResultSource(
    patterns=(
        r"(?i)\bepochs?\W{0,3}(?P<epoch>\d+(?:\.\d+)?)",
        rf"(?i)(?:time taken|epoch[ _]time(?:_s)?|time[ _]per[ _]epoch){_TIME}",
        rf"(?i)\bepoch\W{{0,3}}\d+.*\b(?:took|(?:done|finished|completed) in){_TIME}",
        r"^ *(?P<steps>\d+)/(?P=steps)\b.*? (?P<epoch_time_s>\d+s) +\d+[mu]?s/step",  # Keras
        r"(?i)\bepoch\b.*100%.*?(?P<steps>\d+)/(?P=steps) \[(?P<epoch_time_s>[\d:]+)<",  # tqdm
        rf"(?i)(?P<samples_per_s>{_NUMBER}) ?{_THINGS} ?(?:/|per) ?s(?:ec(?:ond)?)?\b",
        rf"(?i){_THINGS}[ _]?(?:/|per)[ _]?s(?:ec(?:ond)?)?[\s:=]+(?P<samples_per_s>{_NUMBER})",
    ),
    keys={"epoch_time_s": ("epoch_time_s", "time_per_epoch", "epoch_time")},
)
_OF_VALIDATION = re.compile(r"(?i)^\W*(?:val|eval|test|infer)|\b(?:val\w*|eval\w*|test)[ _]samples")


@dataclass(frozen=True)
class OldLog:
    """The times and rates that a log holds, in order and with the warm-up among them."""

    epoch_times_s: tuple[float, ...]
    samples_per_s: tuple[float, ...]
    samples: int | None


def read_old_log(path: Path, patterns: tuple[str, ...] = ()) -> OldLog:
    """Reads a log, CSV or JSON Lines file. Without `patterns`, it knows the usual wordings."""
    times_s, rates, samples, epoch = dict[int, float](), [], None, None
    try:
        for metrics in _metrics(path, patterns):
            values = metrics.values
            epoch = math.ceil(values["epoch"]) if "epoch" in values else epoch
            if values.get("epoch_time_s", 0) > 0:  # ranks and bars repeat it, and the last stands
                times_s[len(times_s) if epoch is None else epoch] = values["epoch_time_s"]
            rates += [values["samples_per_s"]] if values.get("samples_per_s", 0) > 0 else []
            samples = round(values["samples"]) if "samples" in values else samples
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}.") from None
    except UnreadableMetricError as error:
        raise BadInputError(f"{path}: {error}.") from None
    return OldLog(tuple(times_s.values()), tuple(rates), samples)


def _metrics(path: Path, patterns: tuple[str, ...]) -> Iterator[Metrics]:
    reader, headings = MetricsReader(ResultSource(patterns=patterns) if patterns else _USUAL), None
    for number, line in enumerate(_lines(path)):
        if number == 0 and path.suffix.lower() in (".csv", ".tsv"):
            headings = line.text.encode()
        elif headings or (line.text.startswith("{") and _is_row(line)):
            rows = rows_of(headings or b"{", [line.text.encode()])
            yield from filter(None, map(reader.of_row, rows))
        elif patterns or not _OF_VALIDATION.search(line.text):
            yield from reader.of_line(line)


def _is_row(line: OutputLine) -> bool:
    with suppress(ValueError):
        return isinstance(json.loads(line.text), dict)
    return False


def _lines(path: Path) -> Iterator[OutputLine]:
    """A log that was redirected in PowerShell is UTF-16."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    splitter = LineSplitter()
    with path.open(encoding=encoding, errors="replace", newline="") as text:
        while chunk := text.read(2**20):
            yield from splitter.split(chunk.encode())
    yield from splitter.split(b"")
