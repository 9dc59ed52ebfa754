"""Puts several logs on one footing: epoch times if it can, else rates, else it asks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted
from sweeper.state.profile import Throughput
from sweeper.tools.scale.log_speed import LogSpeed, SteadyEpoch, quoted

_ALIKE = 1.15  # the ratio up to which two epochs are of one size


@dataclass(frozen=True)
class Comparison:
    """A throughput for each log. Unless `by_epochs`, only their rates mean anything."""

    throughputs: list[Throughput]
    by_epochs: bool
    notes: list[str] = field(default_factory=list)


def compare_logs(speeds: Sequence[LogSpeed], samples: int | None) -> Comparison:
    """`samples` is the size of an epoch, if the user gave it."""
    epochs = [epoch for speed in speeds if (epoch := speed.epoch)]
    if len(epochs) == len(speeds):
        return _by_epochs(speeds, epochs, samples)
    for speed in speeds:
        if not (speed.epoch or speed.rate):
            raise _question(speed)
    size = samples or next((speed.samples for speed in speeds if speed.samples), None)
    rates = [rate for speed in speeds if (rate := speed.rate)]
    if not size and len(rates) == len(speeds):
        return Comparison([Throughput(samples=it, epoch_times_s=(1.0,)) for it in rates], False)
    if not size:
        timed = next(speed for speed in speeds if not speed.rate)
        if timed.printed_rate:
            raise _question(timed)
        raise BadInputError(
            f"{timed.path} gives epoch times, and {next(it.path for it in speeds if not it.epoch)} "
            "only rates. How many samples has an epoch? Pass that, such as --samples 50000."
        )
    throughputs = [
        _throughput(epoch, speed.samples or size)
        if (epoch := speed.epoch)
        else Throughput(samples=size, epoch_times_s=(size / (speed.rate or 1),), is_scaled_up=True)
        for speed in speeds
    ]
    return Comparison(throughputs, True)


def _by_epochs(
    speeds: Sequence[LogSpeed], epochs: Sequence[SteadyEpoch], samples: int | None
) -> Comparison:
    sizes, notes = _sizes(speeds, epochs, samples)
    added_s = _validation_to_add(speeds)
    if any(added_s):
        notes.append("Some of these times include validation, so it is added to the others.")
    counts_validation = all(speed.val_time_s is not None for speed in speeds)
    throughputs = [
        _throughput(epoch, size, add_s, speed.val_time_s if counts_validation else None)
        for speed, epoch, size, add_s in zip(speeds, epochs, sizes, added_s, strict=True)
    ]
    return Comparison(throughputs, True, notes)


def _throughput(
    epoch: SteadyEpoch, samples: float | None, added_s: float = 0.0, val_time_s: float | None = None
) -> Throughput:
    return Throughput(
        samples=samples,
        epoch_times_s=(epoch.seconds + added_s,),
        is_scaled_up=epoch.is_estimated,
        val_time_s=val_time_s,
        startup_s=max(0.0, (epoch.first_s or 0) - epoch.seconds),  # a run pays for it once
    )


def _sizes(
    speeds: Sequence[LogSpeed], epochs: Sequence[SteadyEpoch], samples: int | None
) -> tuple[list[float | None], list[str]]:
    """The samples in each log's epoch. They are all the same unless the logs show otherwise."""
    count = len(speeds)
    sizes = [speed.samples for speed in speeds if speed.samples]
    if len(sizes) < count and all(speed.printed_rate for speed in speeds):
        sizes = _sizes_by_rates(speeds, epochs)
    if len(sizes) == count and not _are_alike(sizes):
        each = ", ".join(f"{n:,.0f} in {it.path}" for it, n in zip(speeds, sizes, strict=True))
        return [*sizes], [f"Epochs differ in size ({each}), so samples a second are compared."]
    size = samples or (sizes[0] if sizes else None)
    return [size] * count, [] if len(sizes) == count else _doubts(speeds, epochs)


def _sizes_by_rates(speeds: Sequence[LogSpeed], epochs: Sequence[SteadyEpoch]) -> list[float]:
    """Rate × time, if that is one data set in every log, or one number of steps on each rank."""
    by_reading = [
        [
            (speed.rate or (speed.printed_rate or 0) * (speed.ranks if is_ranks else 1))
            * epoch.seconds
            for speed, epoch in zip(speeds, epochs, strict=True)
        ]
        for is_ranks in (False, True)
    ]
    if alike := next(filter(_are_alike, by_reading), None):
        return alike
    of_a_rank = [size / speed.ranks for size, speed in zip(by_reading[0], speeds, strict=True)]
    return by_reading[0] if _are_alike(of_a_rank) else []


def _doubts(speeds: Sequence[LogSpeed], epochs: Sequence[SteadyEpoch]) -> list[str]:
    """Refuses epochs that may be a set number of steps, and warns of rates that do not fit."""
    steps = {speed.log.facts.get("steps") for speed in speeds}
    by_ranks = sorted(zip((it.ranks for it in speeds), (it.seconds for it in epochs), strict=True))
    is_no_faster = by_ranks[-1][1] > by_ranks[0][1] / _ALIKE
    is_whole = all(speed.log.format.epochs_are_whole for speed in speeds)
    if len(steps) == 1 and (count := steps.pop()) and is_no_faster and not is_whole:
        raise BadInputError(
            f"an epoch has {count:,.0f} steps in every log, so with more GPUs it may hold more "
            "samples. How many has a step, over all GPUs? Pass them in the logs' order, such as "
            f"--batch-sizes {','.join(str(32 * speed.ranks) for speed in speeds)}. If this is no "
            f"epoch of training, pass --pattern. {quoted(epochs[0].example)}"
        )
    if all(speed.printed_rate for speed in speeds):
        return [
            "Warning: the rates in these logs do not fit their epoch times, and are not used. "
            "The speed-up holds if the runs had the same data."
        ]
    return []


def _are_alike(sizes: Sequence[float]) -> bool:
    return max(sizes) <= _ALIKE * min(sizes)


def _validation_to_add(speeds: Sequence[LogSpeed]) -> list[float]:
    """A time with validation cannot be compared with one without."""
    whole = next((it for it in speeds if it.log.format.time_includes_validation), None)
    added_s = []
    for speed in speeds:
        is_without = whole and not speed.log.format.time_includes_validation
        if whole and is_without and speed.log.program and speed.val_time_s is None:
            raise BadInputError(
                f"the epoch times in {whole.path} include validation, and those in {speed.path} "
                "do not. Compare files of one kind."
            )
        added_s.append((speed.val_time_s or 0.0) if is_without else 0.0)
    return added_s


def _question(speed: LogSpeed) -> BadInputError:
    """What must be known before this log's speed is, and the option that says it."""
    log = speed.log
    if speed.printed_rate:
        return BadInputError(
            f"is the rate in {speed.path} that of one GPU, or of all {speed.ranks}? Pass "
            f"--rates-of gpu or --rates-of all. {quoted(log.rates[-1])}"
        )
    if log.step_time_s:
        return BadInputError(
            f"{speed.path} gives the time of a step. How many samples has a step, over all GPUs? "
            f"Pass them in the logs' order, such as --batch-sizes 16,128. {quoted(log.step_time_s)}"
        )
    times = counted(sum(epoch.time_s is not None for epoch in log.epochs), "epoch time")
    found = f"{speed.path} has {times} and {counted(len(log.rates), 'rate')}"
    if log.has_speed:
        return BadInputError(f"{found}. It needs two of either, since the first is warm-up.")
    if log.program:
        found = f"{speed.path} is from {log.program.title}, but holds no time. Pass the console's "
        found += "output of a run that has finished"
    return BadInputError(
        f"{found}. For a wording of your own, pass --pattern " r"'took (?P<epoch_time_s>[\d.]+)'."
    )
