"""Scaling, from the logs of trainings that have already run."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted
from sweeper.base.units import format_duration
from sweeper.base.yaml_tree import YamlNode
from sweeper.config.command_file import parse_pattern
from sweeper.script.old_logs import OldLog, read_old_log
from sweeper.state.profile import Throughput, steady_s
from sweeper.tools.scale.analysis import Scaling, ScalingRun, scaling_rows
from sweeper.workload.observer import Observer
from sweeper.workload.request import ScaleRequest

_WORDS = {"one": 1, "two": 2, "three": 3, "four": 4, "six": 6, "eight": 8, "sixteen": 16}
_WORDS |= {"single": 1, "dual": 2}
_IN_A_NAME = re.compile(
    r"(?<![a-z\d])(\d{1,3})(?:[-_ ]?(?:gpu|rank)"  # 8gpu
    r"|x(?=[a-z]|[-_ ](?:[avhptl]|[rg]tx[-_ ]?)\d))"  # 8xV100, but not the schedule of `fpn_3x`
    r"|(?:gpus|ranks)[-_= ]?(\d{1,3})(?!\d)|^(\d{1,3})$"
)
_WARM_UP_SHARE = 0.2  # of the rates in a log


def scaling_of_logs(
    paths: Sequence[Path], regexes: Sequence[str], request: ScaleRequest, observer: Observer
) -> Scaling:
    """Compares the logs. The request's ranks are in their order, or else their names must tell."""
    ranks, prices, epochs = list(request.ranks), request.workload.prices, request.epochs
    patterns = tuple(parse_pattern(YamlNode(text, f"--pattern {text}", text)) for text in regexes)
    if len(paths) < 2:
        raise BadInputError("--logs compares two or more logs: --logs one.log eight.log.")
    if ranks and len(ranks) != len(paths):
        raise BadInputError(f"--ranks needs a count for each of the {len(paths)} logs, in order.")
    logs = [read_old_log(path, patterns) for path in paths]
    ranks = ranks or [_ranks_in(path) for path in paths]
    if len(set(ranks)) < 2:
        raise BadInputError(
            "these logs are all for one number of GPUs. Say otherwise with --ranks."
        )
    if prices:
        prices.refuse_gaps(ranks)
    knows_epochs = all(len(log.epoch_times_s) > 1 for log in logs)
    knows_rates = all(len(log.samples_per_s) > 1 for log in logs)
    if not (knows_epochs or knows_rates):
        raise _too_little(paths, logs)
    if not knows_epochs and (epochs or prices):
        observer.note("These logs give rates but no epoch times, so no run can be priced.")
        epochs = prices = None
    for path, count in zip(paths, ranks, strict=True):
        if (named := _ranks_named(path)) not in (None, count):
            observer.note(f"Warning: --ranks takes {path} for {count}, and its name says {named}.")
    if knows_epochs:
        firsts = (
            f"{format_duration(log.epoch_times_s[0])} in {path}"
            for path, log in zip(paths, logs, strict=True)
        )
        observer.note(f"First epochs are warm-up, and are not compared: {', '.join(firsts)}.")
    runs: dict[int, list[ScalingRun]] = {}
    for count, log in zip(ranks, logs, strict=True):
        runs.setdefault(count, []).append(ScalingRun(_throughput(log, knows_epochs, knows_rates)))
    return Scaling(
        rows=scaling_rows(runs),
        noun="GPU",
        title=f"From {', '.join(path.name for path in paths)}",
        epochs=epochs,
        prices=prices,
        knows_epochs=knows_epochs,
    )


def _throughput(log: OldLog, knows_epochs: bool, knows_rates: bool) -> Throughput:
    times_s = log.epoch_times_s if knows_epochs else (1.0,)
    samples: float | None = log.samples
    if knows_rates:
        steady_rates = log.samples_per_s[max(1, int(_WARM_UP_SHARE * len(log.samples_per_s))) :]
        samples = statistics.median(steady_rates) * steady_s(times_s)
    warm_up_s = max(0.0, times_s[0] - steady_s(times_s))  # a run pays for it once
    return Throughput(samples=samples, epoch_times_s=times_s, startup_s=warm_up_s)


def _ranks_named(path: Path) -> int | None:
    """The number of GPUs that the name of the file, or else of its folder, gives."""
    for name in (path.stem.lower(), path.parent.name.lower()):
        found = {int("".join(groups)) for groups in _IN_A_NAME.findall(name)}
        words = re.findall(r"[a-z]+", name.replace("gpu", " "))
        found |= {_WORDS[word] for word in words if word in _WORDS}
        if len(found) == 1 and 0 not in found:
            return found.pop()
    return None


def _ranks_in(path: Path) -> int:
    if named := _ranks_named(path):
        return named
    raise BadInputError(
        f"the name of {path} does not say on how many GPUs it ran. Pass --ranks, such as 1,8."
    )


def _too_little(paths: Sequence[Path], logs: Sequence[OldLog]) -> BadInputError:
    found = "; ".join(
        f"{path} has {counted(len(log.epoch_times_s), 'epoch time')} and "
        f"{counted(len(log.samples_per_s), 'rate')}"
        for path, log in zip(paths, logs, strict=True)
    )
    return BadInputError(
        "all logs need two epoch times, or else all two rates, since the first is warm-up: "
        f"{found}. "
        r"For other formats, pass --pattern 'took (?P<epoch_time_s>[\d.]+)'."
    )
