"""What a training script tells a sweep. Standard library only, so this file can be copied anywhere.

from sweeper.hooks import report, timed

for epoch in range(1, epochs + 1):
    for batch in timed(loader):
        ...
    report(epoch, accuracy)
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Generic, SupportsFloat, TypeVar

__all__ = ["report", "timed"]

T = TypeVar("T")

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "HOROVOD_RANK", "LOCAL_RANK")
# A probe needs step lines close together, and a long run's log needs few.
_SHORTEST_GAP_S, _LONGEST_GAP_S, _GAP_SHARE = 0.1, 10.0, 0.05


def report(epoch: SupportsFloat, metric: SupportsFloat | None = None, **figures: Any) -> None:
    """Prints one epoch's result. Count epochs from 1.

    `figures` are `loss`, `samples`, `epoch_time_s`, `val_time_s`, `data_wait_s` and any other
    numbers. What `timed` has measured since the last report is added, unless it is given here.
    """
    number = _number("epoch", epoch)
    if number < 0 or not float(number).is_integer():
        raise ValueError(f"report(): epoch must be a whole number, counted from 1, not {epoch!r}.")
    line: dict[str, float] = {"epoch": int(number)}
    if _training:  # of loaders that ran side by side, the one that ran throughout
        line.update(max(_training.values(), key=lambda it: it.time_s).totals())
    if _validation:
        line["val_time_s"] = round(sum(it.time_s for it in _validation.values()), 6)
    _training.clear()
    _validation.clear()
    given = {"metric": metric, **figures}
    line.update({name: _number(name, it) for name, it in given.items() if it is not None})
    _print(line)


def timed(loader: Iterable[T], *, validation: bool = False) -> _TimedLoader[T]:
    """The same batches, with each pass timed for `report`.

    A training pass also measures the wait for data, and prints step lines.
    """
    return _TimedLoader(loader, validation)


class Span:
    """A stretch of time on a CUDA `stream`, or without one on the host. It starts when it is made.

    A GPU reaches each end only once it has done what was queued before. So a span in which
    nothing is queued, such as the fetching of a batch, is as long as the GPU stood idle in it.
    """

    def __init__(self, stream: Any = None) -> None:
        self._stream = stream
        self._start = self._end = self._now()

    def stop(self) -> Span:
        self._end = self._now()
        return self

    @property
    def is_known(self) -> bool:
        """Whether `seconds` can be read without waiting for the GPU."""
        return self._stream is None or bool(self._end.query())

    @property
    def seconds(self) -> float:
        if self._stream is None:
            return float(self._end - self._start)
        self._end.synchronize()
        return float(self._start.elapsed_time(self._end)) / 1000

    def _now(self) -> Any:
        if self._stream is None:
            return time.perf_counter()
        event = sys.modules["torch"].cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event


class SpanTotal:
    """A sum of spans, which makes nobody wait for the GPU until `seconds` is read."""

    def __init__(self) -> None:
        self.known_s = 0.0
        self._pending: deque[tuple[Span, float]] = deque()

    def add(self, span: Span, share: float = 1.0) -> None:
        self._pending.append((span, share))
        while self._pending and self._pending[0][0].is_known:
            self._take_one()

    @property
    def seconds(self) -> float:
        while self._pending:
            self._take_one()
        return self.known_s

    def _take_one(self) -> None:
        span, share = self._pending.popleft()
        self.known_s += share * span.seconds


def gpu_stream() -> Any:
    """The default stream of the GPU that this process trains on; None if there is none.

    A script may use `cuda:1` and never make it current. Touching `cuda:0` would take memory there.
    """
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not cuda.is_initialized():
        return None
    devices = (cuda.current_device(), *range(cuda.device_count()))
    return next((cuda.default_stream(it) for it in devices if cuda.memory_reserved(it)), None)


class _Pass:
    """The clock of one pass over the data."""

    _first_step_at: float | None = None  # of this process
    _printed_at = float("-inf")

    def __init__(self, steps: int | None) -> None:
        self.steps, self.step = steps, 0
        self.stream, self.waits = gpu_stream(), SpanTotal()
        self.samples: int | None = None
        self._earlier_s = 0.0
        self._running_since: float | None = time.perf_counter()

    @property
    def is_running(self) -> bool:
        return self._running_since is not None

    @property
    def time_s(self) -> float:
        since = self._running_since
        return self._earlier_s + (0.0 if since is None else time.perf_counter() - since)

    def pause(self) -> None:
        if self.stream is not None:
            sys.modules["torch"].cuda.synchronize(self.stream.device)
        self._earlier_s, self._running_since = self.time_s, None

    def resume(self) -> None:
        if not self.is_running:
            self._running_since = time.perf_counter()

    def finish_step(self) -> None:
        self.step += 1
        now = time.perf_counter()
        if _Pass._first_step_at is None:
            _Pass._first_step_at = now
        gap_s = min(max(_GAP_SHARE * (now - _Pass._first_step_at), _SHORTEST_GAP_S), _LONGEST_GAP_S)
        if now - _Pass._printed_at >= gap_s:
            _Pass._printed_at = now
            steps = {} if self.steps is None else {"steps": self.steps}
            _print({"step": self.step, **steps, "data_wait_s": round(self.waits.known_s, 6)})

    def totals(self) -> dict[str, float]:
        samples = {"samples": self.samples} if self.samples else {}
        wait_s = round(self.waits.seconds, 6)
        return {"epoch_time_s": round(self.time_s, 6), "data_wait_s": wait_s, **samples}


# The latest pass of each loader since the last report.
_training: dict[int, _Pass] = {}
_validation: dict[int, _Pass] = {}


class _TimedLoader(Generic[T]):
    """A loader that times each pass over it, and otherwise stands in for the one it wraps."""

    def __init__(self, loader: Iterable[T], is_validation: bool) -> None:
        self._loader, self._is_validation = loader, is_validation

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return _length(self._loader) != 0

    def __getattr__(self, name: str) -> Any:
        if name == "_loader":  # not there yet, while a copy is being made
            raise AttributeError(name)
        return getattr(self._loader, name)

    def __iter__(self) -> Iterator[T]:
        # Validation in the middle of an epoch is no part of its training time.
        interrupted = [it for it in _training.values() if self._is_validation and it.is_running]
        for other in interrupted:
            other.pause()
        clock = _Pass(_length(self._loader))
        (_validation if self._is_validation else _training)[id(self._loader)] = clock
        try:
            fetching = Span(clock.stream)
            for batch in self._loader:
                clock.waits.add(fetching.stop())
                clock.samples = _samples_in(self._loader, clock.step + 1)
                yield batch
                del batch  # or it would be held while the next one is made
                if not self._is_validation:
                    clock.finish_step()
                fetching = Span(clock.stream)
            clock.waits.add(fetching.stop())
        finally:  # also when the caller breaks out
            clock.pause()
            for other in interrupted:
                other.resume()


def _length(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None


def _samples_in(loader: Any, steps: int) -> int | None:
    """The samples that all ranks have seen. Known only for a loader like PyTorch's."""
    size, sampler = getattr(loader, "batch_size", None), getattr(loader, "sampler", None)
    if not isinstance(size, int) or (most := _length(sampler)) is None:
        return None
    return min(steps * size, most) * int(getattr(sampler, "num_replicas", 1))


def _number(name: str, value: Any) -> float:
    try:
        plain = value.item() if hasattr(value, "item") else value
        if isinstance(plain, (str, bytes)):
            raise TypeError
        return int(plain) if isinstance(plain, int) else float(plain)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"report(): {name} must be a single number, not {value!r}.") from None


def _is_first_rank() -> bool:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return bool(distributed.get_rank() == 0)
    ranks = (os.environ.get(name, "") for name in _RANK_VARIABLES)
    return next((int(rank) for rank in ranks if rank.isdigit()), 0) == 0


def _print(line: dict[str, float]) -> None:
    # Not `sys.stdout`, which a progress bar may replace with one that wraps long lines. The first
    # newline ends the bar's unfinished line, and one write keeps other processes out of ours.
    stream = sys.__stdout__
    if stream is not None and _is_first_rank():
        stream.write(f"\nsweeper: {json.dumps(line)}\n")
        stream.flush()
