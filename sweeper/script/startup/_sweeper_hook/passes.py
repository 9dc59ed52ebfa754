"""Times each pass over a loader. One in which gradients are computed is training."""

from __future__ import annotations

import itertools
import os
import sys
import time

from . import gpu, records
from .loaders import Loader

# A probe needs records close together, and a long run needs few.
_SHORTEST_GAP_S, _LONGEST_GAP_S, _GAP_SHARE = 0.1, 2.0, 0.02
_numbers = itertools.count()


class Pass:
    """One pass. Its clock runs from one of its own events to the next, if no other came between."""

    current: Pass | None = None  # the one that gave the latest batch

    def __init__(self, loader: Loader, asked_at: float, opening_s: float | None) -> None:
        """`opening_s` is what `iter(loader)` took. It is None if one iterator serves all epochs."""
        self.loader, self.id = loader, f"{os.getpid()}-{next(_numbers)}"
        self.steps, self.whole_steps = loader.lengths()
        self.samples = loader.samples() if self.steps else None
        self.step = self.trained_steps = self.resumes = 0
        self.time_s = self.wait_s = opening_s or 0.0
        self.started_at, self.last_at = asked_at - self.time_s, asked_at
        self.start_s = 0.0  # until the first batch, where every epoch waits for that
        self._starts_anew = opening_s is not None
        self.workers, self.is_persistent = loader.workers, loader.is_persistent
        self._trained_step, self._reported_at = 0, float("-inf")
        self._is_first_rank = records.rank_and_world_size()[0] == 0
        self._stream, self._fetching = gpu.clock.gpu_stream(), None
        self._host_wait_s, self._gpu_waits = self.wait_s, gpu.clock.SpanTotal()

    @property
    def has_all_batches(self) -> bool:
        return self.steps is not None and self.step >= self.steps

    def note_asking(self) -> None:
        """The loader is asked for another batch. It is no wait while a GPU still has work."""
        if self._stream is not None and not self.has_all_batches and gpu.may_use_events():
            self._fetching = gpu.clock.Span(self._stream)

    def note_fetch(self, asked_at: float, has_batch: bool) -> None:
        """The loader has given a batch, or has said that there are no more."""
        now, before = time.monotonic(), Pass.current
        if before is self:
            self.time_s += asked_at - self.last_at
        elif has_batch:
            self.resumes += self.step > 0
            Pass.current = self
            if before:
                before.report()
        self.time_s += now - asked_at
        self.last_at = now
        self.step += has_batch
        self._add_wait(now - asked_at, is_last=self.has_all_batches or not has_batch)
        if self.step == 1 and has_batch and self._starts_anew:
            self.start_s = self.wait_s
        gap_s = min(max(_GAP_SHARE * self.time_s, _SHORTEST_GAP_S), _LONGEST_GAP_S)
        if now - self._reported_at >= gap_s or self.has_all_batches or not has_batch:
            self.report()

    def note_backward(self) -> None:
        """Gradients have been computed. A prefetching loader ends before its last step does."""
        if self.has_all_batches and self._stream is not None and not gpu.is_capturing():
            sys.modules["torch"].cuda.synchronize(self._stream.device)
        now = time.monotonic()
        self.time_s, self.last_at = self.time_s + now - self.last_at, now
        self.trained_steps += self._trained_step != self.step
        self._trained_step = self.step
        if self.has_all_batches:
            self.report()

    def report(self) -> None:
        """Writes the pass as it stands. A later record replaces an earlier one."""
        self._reported_at = time.monotonic()
        if self._is_first_rank:
            figures = {name: it for name, it in vars(self).items() if not name.startswith("_")}
            records.write({**figures, "kind": "pass", "loader": self.loader.name})

    def _add_wait(self, host_s: float, is_last: bool) -> None:
        fetching, self._fetching = self._fetching, None
        if fetching is None:
            self._host_wait_s += host_s
        else:
            self._gpu_waits.add(fetching.stop())
        is_settled = is_last and fetching is not None
        gpu_s = self._gpu_waits.seconds if is_settled else self._gpu_waits.known_s
        self.wait_s = self._host_wait_s + gpu_s
