"""Measuring an epoch's time without training for long."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch

from sweeper.config.loading import LoadCost
from sweeper.state.events import Timing
from sweeper.state.profile import steady_s
from sweeper.training.loader import Loader
from sweeper.training.loop import Step, Trainer
from sweeper.training.process_group import ALONE, ProcessGroup

_SHORTEST_WINDOW_S = 0.4


@dataclass(frozen=True)
class TimedStep:
    """One step's wall-clock time, and how much of it was waiting for data."""

    samples: int
    data_wait_s: float
    total_s: float
    load: LoadCost = field(default_factory=LoadCost)


def probe(trainer: Trainer, startup_s: float, measure_s: float) -> Timing:
    """Estimate an epoch's time quickly, from as few steps as show the steady state."""
    return time_steps(trainer, startup_s, measure_s, _SHORTEST_WINDOW_S)


def time_steps(
    trainer: Trainer, startup_s: float, measure_s: float, enough_s: float = math.inf
) -> Timing:
    """Estimate an epoch's time from its first steps: at least two, and none after `measure_s`."""
    steps = first_steps(trainer, trainer.steps(epoch=1), trainer.process_group, measure_s, enough_s)
    return _timing(trainer, startup_s, steps)


def first_steps(
    trainer: Trainer,
    of: Iterator[Step],
    process_group: ProcessGroup,
    measure_s: float,
    enough_s: float = math.inf,
) -> list[TimedStep]:
    """Time steps until `measure_s` is up, or `enough_s` of steady ones. Ranks stop together."""
    workers, queue = pipeline_of(trainer)
    steps: list[TimedStep] = []
    started = asked = time.perf_counter()
    queued = None
    for step in of:
        if not steps:
            trainer.synchronize()
        elif trainer.device.type == "cuda":
            # Waiting for the step before lets loading overlap this one, as it does in an epoch.
            before, queued = queued, torch.cuda.current_stream().record_event()
            if before is not None:
                before.synchronize()
        now = time.perf_counter()
        steps.append(TimedStep(step.samples, step.data_wait_s, now - asked, step.load))
        asked = now
        # Batches that were loaded ahead make a starved job look fast, so outlast them.
        window = steps[queue:]
        window_s = sum(it.total_s for it in window)
        has_enough = len(window) >= max(2, workers) and window_s >= enough_s
        if process_group.agree(has_enough or (len(steps) >= 2 and now - started >= measure_s)):
            break
    if queued is not None:  # the second step waited for none, so it gets what the last still took
        trainer.synchronize()
        steps[1] = replace(steps[1], total_s=steps[1].total_s + time.perf_counter() - asked)
    return steps


def time_pass(trainer: Trainer, startup_s: float, measure_s: float) -> Timing:
    """Warm up, and time one whole pass if it fits in `measure_s`, else as much as does."""
    started = time.perf_counter()
    for _ in trainer.steps(epoch=1, only_ends=True):
        trainer.synchronize()
    steps: list[TimedStep] = []
    trainer.process_group.wait()
    pass_started = asked = time.perf_counter()
    for step in trainer.steps(epoch=1):
        now = time.perf_counter()
        is_last = len(steps) + 1 == len(trainer.train_loader)
        is_over = not is_last and trainer.process_group.agree(now - started >= measure_s)
        if is_over:
            trainer.synchronize()
            now = time.perf_counter()
        steps.append(TimedStep(step.samples, step.data_wait_s, now - asked, step.load))
        asked = now
        if is_over and len(steps) >= 2:
            return _timing(trainer, startup_s, steps)
    trainer.synchronize()
    return _timing(trainer, startup_s, steps, whole_pass_s=time.perf_counter() - pass_started)


def repeated_passes(
    trainer: Trainer,
    loader: Loader,
    steps_of: Callable[[], Iterator[Step]],
    process_group: ProcessGroup,
    measure_s: float,
) -> tuple[list[float], list[TimedStep]]:
    """Each pass's time, and the steps that show the steady state.

    The first pass is scaled up from what fits in `measure_s`. A short one is then repeated.
    """
    deadline, pipeline = time.perf_counter() + measure_s, pipeline_of(trainer)
    steps = first_steps(trainer, steps_of(), process_group, measure_s)
    passes_s, later = [scale_up(steps, loader.sample_count, *pipeline)], list[TimedStep]()
    while process_group.agree(time.perf_counter() + passes_s[-1] < deadline):
        later += (again := first_steps(trainer, steps_of(), process_group, math.inf))
        passes_s.append(sum(step.total_s for step in again))
    return passes_s, later or steps[pipeline[1] :] or steps


def validation_s(trainer: Trainer, measure_s: float) -> float:
    """Time this rank's part of a validation in its steady state."""
    if not trainer.has_validation_part:
        return 0.0
    loader, new_metric = trainer.val_loader, trainer.new_metric
    passes_s, _ = repeated_passes(
        trainer, loader, lambda: trainer.validation_steps(loader, new_metric()), ALONE, measure_s
    )
    return steady_s(passes_s)


def scale_up(steps: Sequence[TimedStep], sample_count: int, workers: int, queue: int) -> float:
    """A whole epoch's time from its first `steps`, without the first one's warm-up."""
    first, later = steps[0], steps[1:]
    if not later:
        return first.total_s * sample_count / first.samples
    usual_compute_s = statistics.median(step.total_s - step.data_wait_s for step in later)
    first_s = min(first.total_s, first.data_wait_s + usual_compute_s)
    so_far_s = first_s + sum(step.total_s for step in later)
    # Workers deliver in bursts, so a fair window holds whole rounds of them.
    has_outlasted = len(steps) - queue >= max(1, workers)
    window = steps[queue:] if has_outlasted else later
    window = window[len(window) % max(1, workers) :] or window
    sample_s = sum(step.total_s for step in window) / sum(step.samples for step in window)
    if workers and not has_outlasted:
        # The first batch shows how long all workers together take over one round.
        loading = min(workers * first.samples, sample_count)
        sample_s = max(sample_s, first.data_wait_s / loading)
    return so_far_s + sample_s * (sample_count - sum(step.samples for step in steps))


def pipeline_of(trainer: Trainer) -> tuple[int, int]:
    """The number of workers, and how many first steps say nothing of the steady state."""
    workers = int(trainer.knobs["workers"])
    return workers, max(1, workers * int(trainer.knobs["prefetch_factor"]))


def wait_share(steps: Sequence[TimedStep]) -> float:
    """The share of the steps' time that went on waiting for data."""
    return sum(step.data_wait_s for step in steps) / sum(step.total_s for step in steps)


def _timing(
    trainer: Trainer, startup_s: float, steps: list[TimedStep], whole_pass_s: float | None = None
) -> Timing:
    """Sum the steps up. Unless they were a whole pass, the epoch's time is scaled up from them."""
    count, (workers, queue) = trainer.train_loader.sample_count, pipeline_of(trainer)
    epoch_time_s = whole_pass_s or scale_up(steps, count, workers, queue)
    steady = steps[queue:]
    total_s, data_wait_s = sum(it.total_s for it in steady), sum(it.data_wait_s for it in steady)
    if not steady:  # the first batch is waited for only once an epoch
        steady = steps
        samples = sum(step.samples for step in steps)
        total_s = epoch_time_s * samples / count
        compute_s = min((it.total_s - it.data_wait_s) / it.samples for it in steps) * samples
        data_wait_s = min(max(0.0, total_s - compute_s), total_s * wait_share(steps))
    val_share = trainer.val_loader.sample_count / count
    split = trainer.time_split(total_s, data_wait_s, sum((it.load for it in steady), LoadCost()))
    return Timing(
        epoch_time_s=epoch_time_s,
        val_time_s=epoch_time_s * val_share,  # an upper bound: validation has no backward pass
        startup_s=startup_s,
        is_whole_pass=whole_pass_s is not None,
        data_wait_fraction=split.data_wait_s / split.total_s,
        split=split,
    )
