"""Copying batches to the device without waiting for it, and timing some of the copies."""

import statistics

import torch

from sweeper.training.loader import Batch

_TIMED_COPIES = 16


class Transfer:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._copies: list[tuple[torch.cuda.Event, torch.cuda.Event, int]] = []

    def __call__(self, batch: Batch) -> Batch:
        is_timed = self._device.type == "cuda" and len(self._copies) < _TIMED_COPIES
        start = _mark() if is_timed else None
        moved = batch.map(lambda it: it.to(self._device, non_blocking=True))
        if start is not None:
            self._copies.append((start, _mark(), batch.cost.samples))
        return moved

    def seconds_for(self, samples: int) -> float:
        """Once the device has been synchronised. A CPU copies nothing."""
        each_ms: list[float] = [
            start.elapsed_time(end) / count for start, end, count in self._copies
        ]
        return samples * statistics.median(each_ms or [0.0]) / 1000


def _mark() -> torch.cuda.Event:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event
