"""What the words and numbers of a log mean, whichever program wrote it."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.script.metrics import seconds_of
from sweeper.script.programs.table import Score

_RESTART = re.compile(
    r"(?i)\bresum(?:ing|ed?) (?:\w+ ){0,2}(?:from|at)\b(?! scratch)|\bresuming training"
    r"|\bresumed? (?:checkpoint|epoch)|\bcontinuing training from|\brestoring (?:\w+ )?states? from"
    r"|=> loaded checkpoint"
)
TRAINING = re.compile(r"(?i)(?<![a-z/])(?:train(?:ing)?|trn|fit(?:ting)?)(?![a-z]|\.py)")
_VALIDATION = re.compile(
    r"(?i)(?<![a-z/])(?:val(?:id(?:at(?:e|ing|ion))?)?|eval(?:uat(?:e|ing|ion))?|test(?:ing)?|dev"
    r"|infer(?:ence)?|predict(?:ing|ion)?|hold-?out|sanity)"
    r"(?![a-z]|\.py|-(?!epoch|set|time)[a-z]|[-\w]*\d[-\w]*:)"  # nor a file, a job or a host
)
_ON_TRAINING_DATA = re.compile(r"(?i) on (?:the )?train\w*|(?<=eval)[ _]train\w*")
_A_FIGURE = re.compile(
    r"(?i)[\s_/.-]*(?:loss|acc|top|err|m?ap|m?iou|dice|f1|auc|score|metric)|[:= ]+\d*\.\d"
)
_EPOCH = re.compile(
    r"(?i)(?<![a-z_])(?<!best )(?<!per )(?<!max )epoch(?:s(?=\W{1,3}\d+ ?/))?[^\w%]{0,6}"
    r"(?P<epoch>\d+(?:\.\d+)?)(?![\d.]*%)"
)
_STEP = re.compile(r"(?i)\b(?:it(?:er(?:ation)?)?|step|batch)\W{0,4}\d|\d+ ?/ ?\d+")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")


def mentions(text: str, *words: str) -> bool:
    """Whether it has any of these, in any case. A long log is spared most patterns by this."""
    return any(map(text.lower().__contains__, words))


def says_restart(text: str) -> bool:
    """Whether a line says that the training is resumed."""
    return mentions(text, "resum", "continu", "restor", "loaded") and bool(_RESTART.search(text))


def epoch_in(text: str) -> re.Match[str] | None:
    """Where a line names its epoch, whose number is the group `epoch`."""
    return _EPOCH.search(text)


def after_epoch(text: str, epoch: re.Match[str]) -> str:
    """What follows `Epoch 3/90` in its line."""
    return re.sub(r"^\]? ?/ ?\d+", "", text[epoch.end() :])


def names_a_step(text: str, epoch: re.Match[str]) -> bool:
    """Whether a line is of a step within its epoch."""
    return bool(_STEP.search(after_epoch(text, epoch)))


def is_of_validation(label: str) -> bool:
    """Whether a figure after this text is validation's. `val_acc` on an epoch's line is no sign."""
    label = _ON_TRAINING_DATA.sub("", label)
    trained_at = max((word.end() for word in TRAINING.finditer(label)), default=0)
    for word in _VALIDATION.finditer(label, trained_at):
        is_heading = not trained_at and "epoch" not in label.lower()
        if is_heading or not _A_FIGURE.match(label, word.end()):
            return True
    return False


def numbers_of(texts: Mapping[str, Any]) -> dict[str, float]:
    """Parses each by its name, as a duration or a number, and leaves out what is neither."""
    numbers = {}
    for name, written in texts.items():
        if written is None:
            continue
        text = _THOUSANDS.sub("", str(written).strip().rstrip("."))
        is_time = name.endswith("_s") and not name.endswith("_per_s")
        if name in ("step", "steps"):  # a bar may count as in 1.6k
            text = text.replace("k", "e3").replace("M", "e6")
        with suppress(ValueError, BadInputError):
            if math.isfinite(number := seconds_of(text) if is_time else float(text)):
                numbers[name] = number
    return numbers


def scores_in_line(text: str, scores: Iterable[Score]) -> dict[Score, float]:
    """The value of each score whose pattern matches."""
    matches = ((score, score.pattern.search(text)) for score in scores if score.pattern)
    found = ((score, numbers_of(match.groupdict())) for score, match in matches if match)
    return {score: numbers["metric"] for score, numbers in found if numbers}


def scores_in_row(row: Mapping[str, Any], scores: Iterable[Score]) -> dict[Score, float]:
    """The value of each score that has a column here. It is given that column's very name."""
    found = {}
    for score in scores:
        for name in filter(score.column.fullmatch, row) if score.column else ():
            if numbers := numbers_of({"metric": row[name]}):
                found[updated(score, column=re.compile(re.escape(name)))] = numbers["metric"]
    return found
