"""Scaling, from the logs of trainings that have already run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.units import format_duration
from sweeper.base.yaml_tree import YamlNode
from sweeper.config.command_file import parse_pattern
from sweeper.script.programs.reading import read_log
from sweeper.script.programs.record import TrainingLog
from sweeper.script.programs.table import RateOf
from sweeper.tools.scale.analysis import Scaling, ScalingRun, scaling_rows
from sweeper.tools.scale.log_comparison import compare_logs
from sweeper.tools.scale.log_speed import LogSpeed
from sweeper.workload.observer import Observer
from sweeper.workload.request import ScaleRequest

_WORDS = {"one": 1, "two": 2, "three": 3, "four": 4, "six": 6, "eight": 8, "sixteen": 16}
_WORDS |= {"single": 1, "dual": 2}
_IN_A_NAME = re.compile(
    r"(?<![a-z\d])(\d{1,3})(?:[-_ ]?(?:gpu|rank)"  # 8gpu
    r"|x(?=[a-z]|[-_ ](?:[avhptl]|[rg]tx[-_ ]?)\d))"  # 8xV100, but not the schedule of `fpn_3x`
    r"|(?:gpus|ranks)[-_= ]?(\d{1,3})(?!\d)|^(\d{1,3})$"
)


@dataclass(frozen=True)
class LogOptions:
    """What the user says about logs that do not say it themselves."""

    patterns: Sequence[str] = ()
    rate_of: RateOf | None = None
    batch_sizes: Sequence[int] = ()  # over all ranks, in the order of the logs
    samples: int | None = None  # in an epoch


def scaling_of_logs(
    paths: Sequence[Path], options: LogOptions, request: ScaleRequest, observer: Observer
) -> Scaling:
    """Compares the logs. The request's ranks are in their order, or else the logs must tell."""
    prices, epochs = request.workload.prices, request.epochs
    speeds = _read(paths, options, request.ranks, observer)
    if prices:
        prices.refuse_gaps([speed.ranks for speed in speeds])
    comparison = compare_logs(speeds, options.samples)
    for speed in speeds:
        observer.note(speed.account(comparison.by_epochs))
    firsts = [
        f"{format_duration(epoch.first_s)} in {speed.path}"
        for speed in speeds
        if comparison.by_epochs and (epoch := speed.epoch) and epoch.first_s
    ]
    if firsts:
        observer.note(f"First epochs are warm-up, and are not compared: {', '.join(firsts)}.")
    for note in comparison.notes:
        observer.note(note)
    if not comparison.by_epochs and (epochs or prices):
        observer.note(
            "These logs give no epoch times, so no run can be priced. Pass the size of an epoch, "
            "such as --samples 50000."
        )
        epochs = prices = None
    runs: dict[int, list[ScalingRun]] = {}
    for speed, throughput in zip(speeds, comparison.throughputs, strict=True):
        runs.setdefault(speed.ranks, []).append(ScalingRun(throughput))
    return Scaling(
        rows=scaling_rows(runs),
        noun="GPU",
        title=f"From {', '.join(path.name for path in paths)}",
        epochs=epochs,
        prices=prices,
        knows_epochs=comparison.by_epochs,
    )


def _read(
    paths: Sequence[Path], options: LogOptions, ranks: Sequence[int], observer: Observer
) -> list[LogSpeed]:
    patterns = [parse_pattern(YamlNode(it, f"--pattern {it}", it)) for it in options.patterns]
    if len(paths) < 2:
        raise BadInputError("--logs compares two or more logs: --logs one.log eight.log.")
    for flag, given in (("--ranks", ranks), ("--batch-sizes", options.batch_sizes)):
        if given and len(given) != len(paths):
            raise BadInputError(
                f"{flag} needs a count for each of the {len(paths)} logs, in order."
            )
    speeds = []
    for at, path in enumerate(paths):
        log = read_log(path, patterns)
        count = ranks[at] if ranks else _ranks_in(path, log)
        for source, said in (("name", _ranks_named(path)), ("text", log.facts.get("ranks"))):
            if said not in (None, count):
                observer.note(
                    f"Warning: {path} is taken for {count}, and its {source} says {said:g}."
                )
        batch_size = options.batch_sizes[at] if options.batch_sizes else None
        speeds.append(LogSpeed(path, log, count, options.rate_of, batch_size))
    if len({speed.ranks for speed in speeds}) < 2:
        raise BadInputError(
            "these logs are all for one number of GPUs. Say otherwise with --ranks."
        )
    return speeds


def _ranks_named(path: Path) -> int | None:
    """The number of GPUs that the name of the file, or else of its folder, gives."""
    for name in (path.stem.lower(), path.parent.name.lower()):
        found = {int("".join(groups)) for groups in _IN_A_NAME.findall(name)}
        words = re.findall(r"[a-z]+", name.replace("gpu", " "))
        found |= {_WORDS[word] for word in words if word in _WORDS}
        if len(found) == 1 and 0 not in found:
            return found.pop()
    return None


def _ranks_in(path: Path, log: TrainingLog) -> int:
    named, logged = _ranks_named(path), int(log.facts.get("ranks", 0))
    if named and logged and named != logged:
        raise BadInputError(
            f"did {path} run on {logged} GPUs, as its text says, or on {named}, as its name does? "
            "Pass --ranks, such as 1,8."
        )
    if count := named or logged:
        return count
    raise BadInputError(
        f"the name of {path} does not say on how many GPUs it ran. Pass --ranks, such as 1,8."
    )
