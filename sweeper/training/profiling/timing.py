"""Measuring an epoch's time without training for long."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from sweeper.config.loading import LoadCost
from sweeper.hooks import Span
from sweeper.state.events import Timing
from sweeper.state.profile import steady_s
from sweeper.training.loader import Loader
from sweeper.training.loop import Step, Trainer
from sweeper.training.process_group import ALONE, ProcessGroup

_SHORTEST_WINDOW_S = 0.4
_GPU_WINDOW_S, _GPU_MEASURE_S = 1.5, 4.0


@dataclass(frozen=True)
class TimedStep:
    """One step's time on the device, and how much of it was waiting for data."""

    samples: int
    data_wait_s: float
    total_s: float
    load: LoadCost = field(default_factory=LoadCost)


def probe(trainer: Trainer, startup_s: float, measure_s: float) -> Timing:
    """Estimate an epoch's time quickly, from as few steps as show the steady state."""
    if trainer.stream is None:
        return time_steps(trainer, startup_s, measure_s, _SHORTEST_WINDOW_S)
    # Starting CUDA has cost seconds, beside which a longer look is cheap.
    return time_steps(trainer, startup_s, max(measure_s, _GPU_MEASURE_S), _GPU_WINDOW_S)


def time_steps(
    trainer: Trainer, startup_s: float, measure_s: float, enough_s: float = math.inf
) -> Timing:
    """Estimate an epoch's time from its first steps: at least two, and none after `measure_s`."""
    group, deadline = trainer.process_group, time.perf_counter() + measure_s
    steps = first_steps(trainer, trainer.steps(epoch=1), group, measure_s, enough_s)
    # A short first pass is mostly the workers' first samples and the pinning of new memory.
    is_short = len(steps) == len(trainer.train_loader) and trainer.stream is not None
    if is_short and group.agree(time.perf_counter() < deadline):
        steps = first_steps(trainer, trainer.steps(epoch=1), group, math.inf)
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
    started, window_s = time.perf_counter(), 0.0
    for step in _timed(trainer, of):
        steps.append(step)
        # Batches that were loaded ahead make a starved job look fast, so outlast them.
        window_s += step.total_s if len(steps) > queue else 0.0
        has_enough = len(steps) - queue >= max(2, workers) and window_s >= enough_s
        is_over = len(steps) >= 2 and time.perf_counter() - started >= measure_s
        if process_group.agree(has_enough or is_over):
            break
    trainer.synchronize()
    return steps


def _timed(trainer: Trainer, steps: Iterator[Step]) -> Iterator[TimedStep]:
    """Each step's time on the device. A GPU's is read a step late, so that it never runs dry."""
    queued: deque[tuple[Step, Span]] = deque()

    def oldest() -> TimedStep:
        step, whole = queued.popleft()
        return TimedStep(step.samples, step.wait.seconds, whole.seconds, step.load)

    span = Span(trainer.stream)
    for step in steps:
        queued.append((step, span.stop()))
        span = Span(trainer.stream)
        if trainer.stream is None or len(queued) > 1:
            yield oldest()
    if queued:
        yield oldest()


def time_pass(trainer: Trainer, startup_s: float, measure_s: float) -> Timing:
    """Warm up, and time one whole pass if it fits in `measure_s`, else as much as does."""
    started, count = time.perf_counter(), len(trainer.train_loader)
    for _ in trainer.steps(epoch=1, only_ends=True):
        trainer.synchronize()
    steps: list[TimedStep] = []
    trainer.process_group.wait()
    pass_started = time.perf_counter()
    for step in _timed(trainer, trainer.steps(epoch=1)):
        steps.append(step)
        is_late = time.perf_counter() - started >= measure_s
        if 2 <= len(steps) < count and trainer.process_group.agree(is_late):
            trainer.synchronize()
            return _timing(trainer, startup_s, steps)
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
    passes_s, later = [_pass_s(trainer, loader, steps)], list[TimedStep]()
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
    """A steady pass's time from its first `steps`, without what only a first pass pays.

    Workers deliver in bursts, so the pass is the first batch's wait and then rounds of a batch
    from each worker, which repeat.
    """
    first, later = steps[0], steps[1:]
    if not later:
        return first.total_s * sample_count / first.samples
    compute_s = first.samples * statistics.median(
        (step.total_s - step.data_wait_s) / step.samples for step in later
    )
    if sum(step.samples for step in steps) >= sample_count:
        first_s = min(first.total_s, first.data_wait_s + compute_s)
        return first_s + sum(step.total_s for step in later)
    size = max(1, workers)
    # A worker's first batch also pays for its decoders and its copies of inherited pages.
    loads_s = [step.load.total_s for step in steps[size:] if step.load.samples]
    loading_s = statistics.fmean(loads_s) if loads_s else first.data_wait_s
    if rounds := max(0, len(steps) - queue) // size:
        since = len(steps) - rounds * size
        by_place = (steps[since + (place - since) % size :: size] for place in range(size))
        round_s = [statistics.fmean(step.total_s for step in alike) for alike in by_place]
    else:
        round_s = [max(compute_s, loading_s - (size - 1) * compute_s), *[compute_s] * (size - 1)]
    whole, left_over = divmod(sample_count, first.samples)
    later_s = sum(round_s[index % size] for index in range(1, whole))
    last_s = round_s[whole % size] * left_over / first.samples
    first_s = min(first.total_s, min(first.data_wait_s, loading_s) + compute_s)
    return first_s + later_s + last_s


def _pass_s(trainer: Trainer, loader: Loader, steps: Sequence[TimedStep]) -> float:
    """Scale the latest pass's steps up. Persistent workers are forked once, not in each epoch."""
    first, *later = steps
    forking_s = min(loader.forking_s, first.data_wait_s)
    wait_s, total_s = first.data_wait_s - forking_s, first.total_s - forking_s
    steps = [replace(first, data_wait_s=wait_s, total_s=total_s), *later]
    pass_s = scale_up(steps, loader.sample_count, *pipeline_of(trainer))
    return pass_s if loader.is_persistent else pass_s + forking_s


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
    loader = trainer.train_loader
    count, epoch_time_s = loader.sample_count, whole_pass_s or _pass_s(trainer, loader, steps)
    if len(steps) == len(loader):
        steady, once_s = steps, loader.forking_s if loader.is_persistent else 0.0
        wait_s = sum(step.data_wait_s for step in steps) - once_s
    else:  # what of the epoch is not steps is waiting, as for the first batch
        steady = steps[pipeline_of(trainer)[1] :] or steps[1:] or steps
        step_s = statistics.fmean(step.total_s - step.data_wait_s for step in steady)
        wait_s = epoch_time_s - step_s * (len(loader) - 1 + loader.last_size / loader.batch_size)
    total_s = epoch_time_s * sum(step.samples for step in steady) / count
    data_wait_s = total_s * min(1.0, max(0.0, wait_s / epoch_time_s))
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
