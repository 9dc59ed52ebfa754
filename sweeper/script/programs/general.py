"""Reads the log of a program that we do not know, by the wordings that most programs share.

Lines that look alike form a series, such as a training bar or a validation bar. One series gives
all epoch times and one gives all rates, so that figures of different things are never mixed.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from sweeper.script.programs.files import row_in
from sweeper.script.programs.record import Finding, LogLine
from sweeper.script.programs.series import Series, by_epoch, of_training, series_key
from sweeper.script.programs.table import Format, RateOf, Score
from sweeper.script.programs.wording import (
    TRAINING,
    after_epoch,
    epoch_in,
    is_of_validation,
    mentions,
    names_a_step,
    numbers_of,
    says_restart,
    scores_in_line,
    scores_in_row,
)

_NUMBER = r"(?<![\d.,])\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?"
_UNIT = r" ?(?:ms|s|secs?|seconds?|m|mins?|minutes?|h|hours?)(?![a-z/])"
_AMOUNT = rf"{_NUMBER}(?:(?:{_UNIT} ?\d+(?:\.\d+)?)*{_UNIT})?"
_TIME = rf"(?P<epoch_time_s>(?:\d+ days?, *)?\d+(?::\d+){{1,2}}(?:\.\d+)?|{_AMOUNT})(?![\d/-]|\.\d)"
_IS = r"""(?:_s)?(?: ?\(s(?:ec)?\))?['"]?[\s:=]*"""
_THINGS = r"(?:samples?|images?|imgs?|ims?|examples|clips|videos|frames)"
_A_SECOND = rf"{_THINGS}[ _]?(?:/|per)[ _]?s(?:ec(?:ond)?)?(?![a-z])"
_ONE_RANK = r"(?:/|per)[ _-]?(?:gpu|rank|device|process|worker|replica|card)"

_COUNT = r"(?<![\d.])\d[\d.]*[kM]?"
_BAR = re.compile(
    rf"(?:(?<!\d)\d+%.*?(?P<step>{_COUNT})/(?P<steps>{_COUNT})|(?<!\d)\d+(?:it|batch)) "
    r"\[(?P<epoch_time_s>[\d:]+)(?:<[\d:?]+)?"
    r"(?:, +(?:(?P<steps_per_s>[\d.]+)(?:it|batch|step)/s|(?P<mean_step_time_s>[\d.]+)s/))?"
)
_OVER_EPOCHS = re.compile(r"(?i)\bepochs: *$")
_STATED = re.compile(
    rf"(?i)(?:time taken|epoch[ _](?:time|duration)|time[ _]per[ _]epoch){_IS}{_TIME}"
)
# These count only on a line that names the epoch and no step.
_LIKELY = re.compile(
    rf"(?i)(?:(?<![a-z])(?:took|takes|(?:done|finished|completed?)(?: epoch \d+)? in"
    rf"|time|duration|elapsed){_IS}"
    rf"|(?:[(|,-]|\bin) ?(?=\d[\d.]* ?s(?:ec)?\)?$)){_TIME}"
)
# Under a heading that names the epoch, a time must have its unit.
_ON_ITS_OWN = re.compile(
    rf"(?i)(?:^|[^a-z ]|info) *(?:(?:train|val)[a-z]*[ _])?(?:time|took)"
    rf"[\s:=]+(?=\S+ ?[smh]|\d+:){_TIME}\W*$"
)
_OF_A_PART = re.compile(r"(?i)(?:data|load\w*|batch|step|iter\w*|remaining|eta|sav\w+)[ _]?\W?$")
_SETTING_UP = re.compile(r"(?i)\b(?:(?:down)?load|cach|scan|index|prepar|extract)(?:e|ing)?\b")
_COUNTER = re.compile(r"(?<![\d.])\d+ ?/ ?(\d+)")
_STEP_TIME = re.compile(
    r"(?i)(?P<step>\d+) ?/ ?(?P<steps>\d+).*?(?:\btime:? +[\d.]+ \( *(?P<mean_step_time_s>[\d.]+)\)"
    rf"|\b(?:batch|step|iter)[ _]time{_IS}(?P<step_time_s>[\d.]+(?: ?ms)?)"
    r"|(?<![\d.])(?:(?P<per_step_s>[\d.]+ ?m?s) ?/ ?|(?P<steps_per_s>[\d.]+) ?(?=\w+/s\b))"
    r"(?:it|iter|step|batch)(?:s|es)?\b)"
)
_RATES = (
    re.compile(rf"(?i){_A_SECOND}(?:[ _]?{_ONE_RANK})?['\"]?\s*[:=]\s*(?P<rate>{_NUMBER})"),
    re.compile(rf"(?i)(?P<rate>{_NUMBER}) ?\[?{_A_SECOND}(?!\s*[:=])(?:[] (]*{_ONE_RANK})?"),
    re.compile(rf"(?i)(?<![\d ] ){_A_SECOND} +(?P<rate>{_NUMBER})"),
)
_MAY_BE_A_RATE = re.compile(f"(?i){_A_SECOND}")
_A_LOSS = re.compile(r"(?i)loss\W{1,4}\d")
_LEAD = r"(?:[ _]?(?:throughput|speed|rate))?[\s:=_)]*$"
_RANKS_RATE = re.compile(rf"(?i)(?:{_ONE_RANK}|\blocal){_LEAD}")
_TOTAL_BEFORE = re.compile(rf"(?i)\b(?:total|global|aggregated?){_LEAD}")
_TOTAL_AFTER = re.compile(
    r"(?i)[ (]*(?:(?:in )?total|global|(?:over |on |across )?all \w+)(?:\)|,|$)"
)
_TIME_COLUMNS = "epoch_time_s", "time_per_epoch", "epoch_time", "train_time", "time", "elapsed"


def _score(name: str, words: str, **more: Any) -> Score:
    label = rf"(?:val(?:id(?:ation)?)?|eval|test)[ _/.-]?(?:{words})"
    pattern = rf"""(?i)\b{label}['"]?[\s:=]+(?P<metric>\d*\.?\d+(?:e[-+]?\d+)?)"""
    return Score(name=name, pattern=re.compile(pattern), column=re.compile(f"(?i){label}"), **more)


GENERAL = Format(
    scores=(
        Score(name="metric", column=re.compile("metric")),
        _score("accuracy", r"acc(?:uracy)?(?:@?1)?|top-?1"),
        _score("mAP", "mAP"),
        _score("mIoU", "m?IoU"),
        _score("dice", "dice"),
        _score("val_loss", "loss", goal="minimize"),
    )
)


def general_findings(
    lines: Iterable[tuple[LogLine, Mapping[str, Any] | None]], reads_bare_bars: bool = True
) -> Iterator[Finding]:
    """What these lines say. Each comes with its row, if the file is a table."""
    reader = _Reader(reads_bare_bars)
    for line, row in lines:
        if row := row or row_in(line.text):
            reader.add_row(line, row)
        else:
            reader.add_line(line)
    return reader.findings()


def _ends_training(text: str) -> bool:
    """Whether a line announces validation, or gives training's loss and nothing of validation."""
    if is_of_validation(text):
        return not re.search(r"\d\.\d", text)
    return bool(_A_LOSS.search(text)) and not mentions(text, "val", "test")


class _Reader:
    """Sorts lines into series, and then chooses among those."""

    def __init__(self, reads_bare_bars: bool) -> None:
        self._reads_bare_bars = reads_bare_bars
        self._step_counts: set[float] = set()  # of an epoch, in lines that are no bars
        self._plain: dict[int, Finding] = {}
        self._times: dict[object, Series] = {}
        self._rates: dict[object, Series] = {}
        self._place = 0
        self._epoch: dict[str, float] = {}  # the one that was named last
        self._full_bar: tuple[object, int] | None = None  # the line before, if it was one
        self._has_redraws = False
        self._first_bar: object = None  # the key of the first that names an epoch
        self._bar_epochs: set[float] = set()
        self._is_in_a_bar = False
        self._before_the_bar = ""  # the last line that came between bars

    def add_row(self, line: LogLine, row: Mapping[str, Any]) -> None:
        row = {str(name).lower(): value for name, value in row.items()}
        named = numbers_of({"epoch": row.get("epoch")})
        facts = numbers_of({name: row.get(name) for name in ("samples", "steps", "val_time_s")})
        self._add(Finding(line, named | facts, scores_in_row(row, GENERAL.scores)))
        label = next((str(row[name]) for name in ("mode", "phase", "split") if name in row), "")
        is_own, is_step = "sweeper:" in line.text, bool(row.keys() & {"step", "iter", "batch"})
        for column in _TIME_COLUMNS[: 3 if is_step or not named else None]:
            if time := numbers_of({"epoch_time_s": row.get(column)}):
                series = Series(f"{label} {column}", is_bar=False, is_own=is_own)
                self._join(self._times, series, Finding(line, named | time, replaces=True))
                break
        if rate := numbers_of({"samples_per_s": row.get("samples_per_s")}):
            series = Series(label, is_bar=False, is_own=is_own)
            self._join(self._rates, series, Finding(line, rate, rate_of="all" if is_own else None))

    def add_line(self, line: LogLine) -> None:
        text, epoch = line.text, epoch_in(line.text)
        named = {"epoch": float(epoch["epoch"])} if epoch else {}
        bar = _BAR.search(text) if " [" in text else None
        is_running = bar is not None and bar["step"] != bar["steps"]
        may_score = not is_running and mentions(text, "val", "test")
        scores = scores_in_line(text, GENERAL.scores) if may_score else {}
        is_restart = not bar and says_restart(text)
        if scores or is_restart or (named and named != self._epoch):
            self._add(Finding(line, named, scores, is_restart))
        if not bar:
            self._full_bar = None
            self._add_times(line, epoch, named)
        elif bar["step"] and _OVER_EPOCHS.search(label := text[: bar.start()].rstrip()):
            times = numbers_of({"epoch": bar["step"], "elapsed_s": bar["epoch_time_s"]})
            if times.get("epoch"):
                self._join(self._times, Series(label, is_bar=False), Finding(line, times))
        elif is_running:
            self._full_bar, self._has_redraws = None, True
            self._add_running_bar(line, bar, named)
        elif bar["steps"] or named:
            self._add_bar(line, bar, named)
        if bar:
            self._is_in_a_bar = is_running
            self._before_the_bar = self._before_the_bar if is_running else ""
        elif not self._is_in_a_bar:
            self._before_the_bar = text
        if mentions(text, "/s", "/ s", "/_s", "per") and _MAY_BE_A_RATE.search(text):
            self._add_rates(line)

    def findings(self) -> Iterator[Finding]:
        chosen = dict(self._plain)
        if rates := of_training(self._rates.values()):
            chosen |= rates.findings
        if times := of_training(filter(self._may_be_training, self._times.values())):
            chosen |= by_epoch(times, self._plain) | self._validation_beside(times)
        numbers = {
            finding.values["epoch"] for finding in chosen.values() if "epoch" in finding.values
        }
        is_a_setting = (
            len(numbers) == 1
            and times
            and not any("epoch" in finding.values for finding in times.findings.values())
        )
        for _, finding in sorted(chosen.items()):
            if is_a_setting:  # such as `epoch: 90` among the options
                finding.values.pop("epoch", None)
            yield finding

    def _add(self, finding: Finding) -> None:
        self._place += 1
        self._plain[self._place] = finding
        if "epoch" in finding.values:
            self._epoch = {"epoch": finding.values["epoch"]}

    def _join(self, kind: dict[object, Series], like: Series, finding: Finding) -> None:
        self._place += 1
        series = kind.setdefault(series_key(like, finding), like)
        series.findings[self._place] = finding
        series.follows_training &= like.follows_training

    def _add_bar(self, line: LogLine, bar: re.Match[str], named: dict[str, float]) -> None:
        series = Series(line.text[: bar.start()], is_bar=True)
        if not (named or TRAINING.search(series.label)):
            series.follows_training = _ends_training(self._before_the_bar)
        # A bar without a total is never full, so its last state stands.
        finding = Finding(line, named | numbers_of(bar.groupdict()), replaces=not bar["steps"])
        before, self._full_bar = self._full_bar, (series_key(series, finding), line.number)
        # tqdm draws a full bar once more as it closes.
        is_redrawn = before == self._full_bar or (
            self._has_redraws and before is not None and before[0] == self._full_bar[0]
        )
        if named or (self._reads_bare_bars and not is_redrawn):
            self._join(self._times, series, finding)

    def _add_running_bar(self, line: LogLine, bar: re.Match[str], named: dict[str, float]) -> None:
        """Times the steps of the first two epochs, for a run that was stopped in them."""
        self._bar_epochs.update(named.values())
        if not named or len(self._bar_epochs) > 2 or is_of_validation(line.text[: bar.start()]):
            return
        values = numbers_of({name: bar[name] for name in ("step", "steps", "epoch_time_s")})
        key = series_key(Series(line.text[: bar.start()], is_bar=True), Finding(line, values))
        self._first_bar = self._first_bar or key
        if key == self._first_bar and values.get("step"):
            values["mean_step_time_s"] = values.pop("epoch_time_s", 0) / values["step"]
            self._add(Finding(line, named | values))

    def _add_times(
        self, line: LogLine, epoch: re.Match[str] | None, named: dict[str, float]
    ) -> None:
        text = line.text
        found = list(_STATED.finditer(text)) if mentions(text, "time", "duration") else []
        after = after_epoch(text, epoch) if epoch else ""
        if epoch and not found and not names_a_step(text, epoch):
            found = [
                it for it in _LIKELY.finditer(text) if not _OF_A_PART.search(text[: it.start()])
            ]
        elif not epoch and not found and self._epoch and (own := _ON_ITS_OWN.search(text)):
            found = [] if _OF_A_PART.search(text[: own.start() + 1]) else [own]
        for match in found:
            if time := numbers_of(match.groupdict()):
                series = Series(text[: match.start("epoch_time_s")], is_bar=False)
                self._join(self._times, series, Finding(line, named | time, replaces=True))
        if (counter := _COUNTER.search(after)) and not is_of_validation(text):
            self._step_counts.add(float(counter[1]))
        step = _STEP_TIME.search(after) if mentions(after, "time", "s/", "s /", "/s") else None
        if (
            step
            and not found
            and not is_of_validation(text[: len(text) - len(after) + step.start()])
        ):
            values = numbers_of(step.groupdict())
            rate = values.pop("steps_per_s", 0)
            if seconds := values.pop("per_step_s", 1 / rate if rate else 0):
                values["step_time_s"] = seconds
            self._add(Finding(line, named | values))

    def _add_rates(self, line: LogLine) -> None:
        text = line.text
        for match in next(filter(None, (list(it.finditer(text)) for it in _RATES)), []):
            before = text[: match.start()]
            whose: RateOf | None = None
            if re.search(f"(?i){_ONE_RANK}", match[0]) or _RANKS_RATE.search(before):
                whose = "rank"
            elif _TOTAL_BEFORE.search(before) or _TOTAL_AFTER.match(text, match.end()):
                whose = "all"
            finding = Finding(line, numbers_of({"samples_per_s": match["rate"]}), rate_of=whose)
            self._join(self._rates, Series(before, is_bar=False), finding)

    def _may_be_training(self, times: Series) -> bool:
        """Not a scan of the data, nor a bare bar whose steps are not those of training's lines."""
        values = next(iter(times.findings.values())).values
        if "epoch" not in values and _SETTING_UP.search(times.label):
            return False
        is_bare = times.is_bar and "epoch" not in values and not TRAINING.search(times.label)
        return not (is_bare and self._step_counts) or values["steps"] in self._step_counts

    def _validation_beside(self, times: Series) -> dict[int, Finding]:
        """Validation's times, if the epoch's are known to be without them."""
        others = [it for it in self._times.values() if it.is_validation and len(it.findings) > 1]
        if not others or not (times.is_bar or TRAINING.search(" ".join(times.label.split()[-2:]))):
            return {}
        return {
            place: replace(finding, values={"val_time_s": finding.values["epoch_time_s"]})
            for place, finding in others[0].findings.items()
        }
