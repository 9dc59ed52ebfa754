"""Proposes the score to search by. Each candidate is tried with the reader that trials use."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.config.command import ResultSource
from sweeper.script.epochs import EpochLog
from sweeper.script.metrics import Metrics, MetricsReader, UnreadableMetricError
from sweeper.script.programs.table import Program, Score, known_programs
from sweeper.tools.init import figures
from sweeper.tools.init.brief_run import Output, Row, Table
from sweeper.tools.init.figures import Figure, Split

_SPLITS: tuple[Split, ...] = "validation", "test", "unknown", "training"
_SECONDARY = re.compile(r"(?i)(?<![a-z])(best|max|min|ema|std|step)(?![a-z])")
_OF_A_CLASS = re.compile(r"(?i)(?<!mean.)(?<!per.)(?<!multi)class(?![a-z])")
_IS_OVER = re.compile(r"(?i)done|finished|complete|sav(ed|ing)|best|improv|took")
_PER_BATCH = "it is printed for batches, so it may not be of all the data"
_MOST_SHAPES = 60


@dataclass(frozen=True)
class EpochScore:
    """An epoch's score as a trial would read it, and where from."""

    epoch: int  # from 1
    score: float
    at: int  # among the lines, or the rows
    text: str


@dataclass(frozen=True)
class Candidate:
    """A number that a sweep could search by."""

    name: str
    split: Split
    kind: int  # see `figures.KINDS`
    results: ResultSource
    scores: tuple[EpochScore, ...]
    table: Table | None = None
    doubt: str | None = None  # why it is not taken unasked
    program: Program | None = None  # whose own score it is
    is_secondary: bool = False

    @property
    def is_a_loss(self) -> bool:
        return figures.is_a_loss(self.kind)

    @property
    def rank(self) -> tuple[int, ...]:
        """The lowest is the best. A validation loss beats an accuracy that may be training's."""
        split = _SPLITS.index(self.split)
        return (
            self.doubt is not None,
            max(split, 1),
            self.is_a_loss,
            split,
            self.program is None,
            self.is_secondary,
            self.kind,
            len(self.scores) < 2,
            (not self.table.is_in_trial_dir) * 2 if self.table else 1,
        )


def candidates_in(output: Output) -> list[Candidate]:
    """Every score that is printed or written, the most fitting first, each with its own name."""
    if not (found := [*_own_lines(output)]):
        found = [*_known(output), *_printed(output)]
        found += (it for table in output.tables for it in _columns(table, output))
    found = sorted((_doubted(it, found, output) for it in found), key=lambda it: it.rank)
    named: dict[str, Candidate] = {}
    for candidate in found:
        if any(_is_twin(candidate, it) for it in named.values()):
            continue
        names = (candidate.name, *(f"{candidate.name}_{it}" for it in range(2, len(found) + 2)))
        name = next(it for it in names if it not in named)
        named[name] = replace(candidate, name=name)
    return list(named.values())


def chosen(candidates: Sequence[Candidate], name: str | None) -> Candidate | None:
    """The one that the user names, or else the first if nothing speaks against it."""
    if name is None:
        return next((it for it in candidates[:1] if it.doubt is None), None)
    if named := [it for it in candidates if it.name.lower() == name.lower()]:
        return named[0]
    names = ", ".join(it.name for it in candidates) or "none"
    raise BadInputError(f"--metric {name}: there is no such score. Those found: {names}.")


def _is_twin(candidate: Candidate, better: Candidate) -> bool:
    """Whether it is the same number again, printed elsewhere or found in another way."""
    latest, other = candidate.scores[-1], better.scores[-1]
    is_same_place = (latest.at, latest.text) == (other.at, other.text) and bool(better.program)
    is_equal = math.isclose(latest.score, other.score, abs_tol=1e-3)
    return is_equal and (is_same_place or candidate.name == better.name)


def _doubted(candidate: Candidate, all_found: list[Candidate], output: Output) -> Candidate:
    doubt = candidate.doubt
    if candidate.split == "training":
        doubt = "it is of the training data"
    elif candidate.split == "unknown" and not doubt:
        alike = [it for it in all_found if (it.split, it.kind) == ("unknown", candidate.kind)]
        rivals = {it.scores[-1].at for it in alike if not (it.doubt or it.table or it.is_secondary)}
        # An accuracy beside the epoch's loss is more often training's than not.
        beside = _columns_of(table.rows) if (table := candidate.table) else {}
        is_beside_loss = "loss" in beside or "loss" in candidate.scores[0].text.lower()
        if candidate.is_a_loss or output.validates is False or len(rivals) > 1 or is_beside_loss:
            doubt = "nothing says that it is of the validation data"
    return replace(candidate, doubt=doubt)


def _own_lines(output: Output) -> Iterator[Candidate]:
    """Those of `sweeper:` lines: their `metric`, or else whatever is named like a score."""
    results = ResultSource()
    if scores := _read_lines(results, output):
        yield Candidate("metric", "validation", 0, results, scores)
        return
    own = (line.text for line in output.lines if "sweeper:" in line.text)
    for name in dict.fromkeys(figure.label for text in own for figure in figures.figures_in(text)):
        kind, split = figures.kind_of(name), figures.split_of(name)
        if kind is not None and (scores := _read_lines(results, output, name)):
            is_reported = split == "unknown" and name != "loss"  # as the line is there to do
            yield Candidate(name, "validation" if is_reported else split, kind, results, scores)


def _known(output: Output) -> Iterator[Candidate]:
    for program in known_programs().values():
        for table in output.tables:
            for score, column in _known_columns(program, table):
                results = updated(_in_file(table, column), percent=score.percent)
                yield from _own_score(program, score, results, output, table)
        log = program.log
        if any(sign.search(line.text) for sign in log.recognised_by for line in output.lines):
            for score in log.scores:
                patterns = tuple(it.pattern for it in (log.epoch, score.pattern) if it)
                results = ResultSource(patterns=patterns, percent=score.percent)
                yield from _own_score(program, score, results, output, None)


def _known_columns(program: Program, table: Table) -> Iterator[tuple[Score, str]]:
    # The Trainer's JSON is written only at the end, so its log serves better.
    columns = _columns_of(table.rows) if table.path.suffix.lower() == ".csv" else {}
    for style in program.tables:
        for score, column in product(style.scores, columns):
            if (
                score.column
                and score.column.fullmatch(column)
                and {*style.recognised_by} <= {*columns}
            ):
                yield score, column


def _own_score(
    program: Program, score: Score, results: ResultSource, output: Output, table: Table | None
) -> Iterator[Candidate]:
    results = updated(results, best_epoch=program.keeps_best)
    if scores := _read_rows(results, table) if table else _read_lines(results, output):
        kind = len(figures.KINDS) - 1 if score.goal == "minimize" else 0
        yield Candidate(score.name, "validation", kind, results, scores, table, program=program)


def _printed(output: Output) -> Iterator[Candidate]:
    shapes = defaultdict[str, list[tuple[int, Figure]]](list)
    for at, line in enumerate(output.lines):
        for figure in figures.figures_in(line.text):
            shapes[figure.shape].append((at, figure))
    trained = [seen for seen in shapes.values() if seen[-1][0] >= output.training_from]
    for seen in sorted(trained, key=len, reverse=True)[:_MOST_SHAPES]:
        if candidate := _of_lines(seen, output):
            yield candidate


def _of_lines(seen: list[tuple[int, Figure]], output: Output) -> Candidate | None:
    """The candidate for one figure, from each line that shows it."""
    at, figure = seen[-1]
    kind, places = figures.kind_of(figure.label), {(at, it.start) for at, it in seen}
    pattern = next((it for it in figure.patterns() if _places(it, output) == places), None)
    if kind is None or pattern is None:
        return None
    split = figure.split if figure.split != "unknown" else _split_above(at, output)
    lines = list({output.lines[at].text: at for at, _ in seen})
    epochs = [figures.epoch_in(text, may_be_bare=len(lines) > 1) for text in lines]
    numbers = [float(it["epoch"]) for it in epochs if it]
    is_numbered = len(numbers) == len(lines) and all(a < b for a, b in pairwise(numbers))
    epoch = figures.epoch_in(figure.match.string, may_be_bare=is_numbered)
    numberings = [figures.epoch_pattern(epoch)] if epoch else _numberings(output)
    trained = [at for at, _ in seen if at >= output.training_from]
    options = [ResultSource(patterns=(it, pattern)) for it in numberings]
    if epoch and epoch.end() <= figure.match.start():
        joined = numberings[0] + r"\b.*?" + pattern
        if _places(joined, output) == places:
            options[0] = ResultSource(patterns=(joined,))
    doubt = None
    if len(trained) < len(seen):  # so it scores the untrained model too
        options += [updated(it, first_epoch=1) for it in options]
    for results in options:
        scores = _read_lines(results, output)
        if scores and _is_one_an_epoch(scores, trained, output):
            break
    else:
        results = ResultSource(patterns=(pattern,))
        if not (scores := _read_lines(results, output)):
            return None
        if len(scores) > (output.epochs or len(scores)) or len(trained) < len(seen):
            doubt = "it is printed more often than once an epoch"
            readings = ((option, _read_lines(option, output)) for option in options)
            results, scores = next((it for it in readings if it[1]), (results, scores))
    if any(it.is_running(figures.epoch_in(it.before, is_numbered)) for _, it in seen):
        doubt = _PER_BATCH
    if _OF_A_CLASS.search(figure.lead + figure.label):
        doubt = "it is of one class"
    is_secondary = bool(_SECONDARY.search(f"{figure.lead[-20:]} {figure.label}"))
    name = _name(figure.label, split)
    candidate = Candidate(name, split, kind, results, scores, None, doubt, None, is_secondary)
    return _in_percent(candidate, output)


def _is_one_an_epoch(scores: Sequence[EpochScore], lines: list[int], output: Output) -> bool:
    """Whether the epochs have these very lines for their scores, but for a test at the end."""
    texts = list(dict.fromkeys(output.lines[at].text for at in lines))
    are_read = {score.text for score in scores}
    is_whole = are_read <= {*texts} and are_read >= {*texts[: max(1, len(texts) - 1)]}
    has_all = len(lines) - len(scores) <= 1 or len(texts) <= len(scores) + 1
    # Of two lines in one epoch, the first may be training's.
    is_doubled = len(texts) > len(scores) == 1
    return is_whole and has_all and not is_doubled and scores[-1].epoch <= (output.epochs or 10**6)


def _numberings(output: Output) -> list[str]:
    """Patterns for the epoch's number, from lines other than the score's."""
    found = (
        figures.epoch_in(line.text) for line in output.lines[max(0, output.training_from - 5) :]
    )
    return list(dict.fromkeys(map(figures.epoch_pattern, filter(None, found))))[:4]


def _split_above(at: int, output: Output) -> Split:
    """A summary without a name is of the pass whose heading or batches come just before it."""
    above = output.lines[at - 1].text if at else ""
    shown = list(figures.figures_in(above))
    splits = {it.split if re.search(r"\d */ *\d", it.before) else "unknown" for it in shown}
    split = (
        figures.split_of(above) if not shown else splits.pop() if len(splits) == 1 else "unknown"
    )
    is_of_the_next = figures.epoch_in(output.lines[at].text) or _IS_OVER.search(above)
    return split if split in ("validation", "test") and not is_of_the_next else "unknown"


def _places(pattern: str, output: Output) -> set[tuple[int, int]]:
    search = re.compile(pattern).search
    matches = ((at, search(line.text)) for at, line in enumerate(output.lines))
    return {(at, match.start("metric")) for at, match in matches if match}


def _columns(table: Table, output: Output) -> Iterator[Candidate]:
    for column, count in _columns_of(table.rows).items():
        kind, results = figures.kind_of(column.rpartition(".")[2]), _in_file(table, column)
        if kind is None or column.startswith(("args.", "config.")):
            continue
        if not (scores := _read_rows(results, table)):
            continue
        split = figures.split_of(column)
        split = figures.split_of(table.path.stem) if split == "unknown" else split
        is_often = count > len(scores) + 1 or len(scores) > (output.epochs or len(scores))
        doubt = "it is written more often than once an epoch" if is_often else None
        is_secondary, name = bool(_SECONDARY.search(column)), _name(column, split)
        candidate = Candidate(name, split, kind, results, scores, table, doubt, None, is_secondary)
        yield _in_percent(candidate, output)


def _columns_of(rows: list[Row]) -> dict[str, int]:
    """How many rows have a value in each column, by its dotted path."""
    counts = defaultdict[str, int](int)

    def count(row: Row, above: str) -> None:
        for name, value in row.items():
            if isinstance(value, dict):
                count(value, f"{above}{name}.")
            else:
                counts[above + name] += value not in (None, "")

    for row in rows:
        count(row, "")
    return counts


def _in_file(table: Table, column: str) -> ResultSource:
    """Folders and dates differ from run to run, so they are matched by `*`."""
    name = re.sub(r"\d[\d_.:-]*\d|\d|[\[\]?]", "*", table.path.stem) + table.path.suffix
    folders = [part if part == "**" else "*" for part in table.path.parent.parts]
    if folders and not table.is_in_trial_dir:  # beside it are links to all of the user's folders
        folders[0] = re.sub(r"\d.*", "*", table.path.parts[0])
    keys: dict[str, tuple[str, ...]] = {"metric": (column,)}
    for key in _columns_of(table.rows):
        has_both = any(key in row and _has(row, column) for row in table.rows)
        if key.lower() in ("epoch", "epochs") and has_both:
            keys["epoch"] = (key,)
    return ResultSource(file="/".join([*folders, name]), keys=keys)


def _has(row: Row, column: str) -> bool:
    return column in row or column.partition(".")[0] in row


def _in_percent(candidate: Candidate, output: Output) -> Candidate:
    if not figures.is_a_share(candidate.kind) or all(it.score <= 1 for it in candidate.scores):
        return candidate
    results, table = updated(candidate.results, percent=True), candidate.table
    scores = _read_rows(results, table) if table else _read_lines(results, output)
    return replace(candidate, results=results, scores=scores)


def _name(label: str, split: Split) -> str:
    name = re.sub(r"[^a-z0-9@]+", "_", re.split(r" (?:of|on|for) ", label)[0].lower()).strip("_")
    name = name.removeprefix("metrics_")
    prefix = {"validation": "val_", "test": "test_", "training": "train_"}.get(split, "")
    return name if figures.split_of(name) != "unknown" else prefix + name


def _read_lines(
    results: ResultSource, output: Output, name: str = "metric"
) -> tuple[EpochScore, ...]:
    reader = MetricsReader(results, name)
    return _replayed(results, ((line.text, reader.of_line(line)) for line in output.lines))


def _read_rows(results: ResultSource, table: Table) -> tuple[EpochScore, ...]:
    reader = MetricsReader(results)

    def read(row: Row) -> Iterator[Metrics]:
        yield from filter(None, [reader.of_row(row)])

    return _replayed(results, ((_cells(row, results), read(row)) for row in table.rows))


def _cells(row: Row, results: ResultSource) -> str:
    names = [results.keys[field][0] for field in ("epoch", "metric") if field in results.keys]
    heads = (name if name in row else name.partition(".")[0] for name in names)
    cells: dict[str, Any] = {name: row.get(name) for name in heads}
    return ", ".join(
        f"{n}: {it if isinstance(it, str) else json.dumps(it)}" for n, it in cells.items()
    )


def _replayed(
    results: ResultSource, reports: Iterable[tuple[str, Iterable[Metrics]]]
) -> tuple[EpochScore, ...]:
    log, found = EpochLog(results, has_metric=True), dict[int, EpochScore]()
    now, before = 0.0, ""
    try:
        for at, (text, reported) in enumerate(reports):
            now += text != before or results.file is not None  # ranks repeat a line at once
            before = text
            for metrics in reported:
                log.add(metrics, now)
                if "metric" in metrics.values and log.epochs:
                    epoch = log.epochs[-1]
                    known = found.get(epoch.number)
                    if epoch.metric is not None and (not known or known.score != epoch.metric):
                        found[epoch.number] = EpochScore(epoch.number, epoch.metric, at, text)
    except UnreadableMetricError:
        return ()
    return tuple(found.values())
