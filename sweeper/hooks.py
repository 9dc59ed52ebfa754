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


class _Pass:
    """The clock of one pass over the data."""

    _first_step_at: float | None = None  # of this process
    _printed_at = float("-inf")

    def __init__(self, steps: int | None) -> None:
        self.steps, self.step, self.wait_s = steps, 0, 0.0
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
        _finish_gpu_work()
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
            _print({"step": self.step, **steps, "data_wait_s": round(self.wait_s, 6)})

    def totals(self) -> dict[str, float]:
        samples = {"samples": self.samples} if self.samples else {}
        times_s = {"epoch_time_s": round(self.time_s, 6), "data_wait_s": round(self.wait_s, 6)}
        return {**times_s, **samples}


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
            asked_at = time.perf_counter()
            for batch in self._loader:
                clock.wait_s += time.perf_counter() - asked_at
                clock.samples = _samples_in(self._loader, clock.step + 1)
                yield batch
                del batch  # or it would be held while the next one is made
                if not self._is_validation:
                    clock.finish_step()
                asked_at = time.perf_counter()
            clock.wait_s += time.perf_counter() - asked_at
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


def _finish_gpu_work() -> None:
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        torch.cuda.synchronize()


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
