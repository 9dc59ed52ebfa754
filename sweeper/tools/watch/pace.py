"""How long a pass over a loader takes once it is warm, from the hook's reports along the way."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from sweeper.script.hook import Pass

History = Sequence[Pass]  # the states of one pass, in order
_WARM_UP_STEPS = 2


@dataclass(frozen=True)
class Pace:
    """The time of a whole pass."""

    time_s: float
    wait_s: float  # for data
    start_s: float  # of that wait: for new workers and their first batch
    steps: int
    samples: int | None
    timed_steps: int
    timed_s: float
    is_estimated: bool  # from a part of a pass, or from the first

    @property
    def wait_share(self) -> float:
        return self.wait_s / self.time_s

    @property
    def steady_wait_share(self) -> float:
        return (self.wait_s - self.start_s) / max(1e-9, self.time_s - self.start_s)


def pace_of(histories: Sequence[History], queue: int) -> Pace | None:
    """None if too few steps were seen. `queue` is how many batches the workers load ahead."""
    ends = [history[-1] for history in histories]
    workers = ends[-1].workers
    # The latest pass may have all its batches, and not yet have trained on the last.
    over = ends if ends[-1].trained_steps in (0, ends[-1].step) else ends[:-1]
    whole = [end for end in over if end.is_complete]
    if later := [end for end in whole if end is not ends[0]]:
        return _of_whole_passes(later, workers)
    longest = max(reversed(histories), key=lambda it: it[-1].step)
    estimate = _of_part(longest, workers, queue)
    return estimate or (_of_whole_passes(whole, workers) if whole else None)


def _of_whole_passes(ends: Sequence[Pass], workers: int) -> Pace:
    return Pace(
        time_s=statistics.median(it.time_s for it in ends),
        wait_s=statistics.median(it.wait_s for it in ends),
        start_s=statistics.median(it.start_s for it in ends) if workers else 0.0,
        steps=ends[-1].step,
        samples=ends[-1].samples,
        timed_steps=sum(it.step for it in ends),
        timed_s=sum(it.time_s for it in ends),
        is_estimated=False,
    )


def _of_part(history: History, workers: int, queue: int) -> Pace | None:
    last = history[-1]
    states = list({it.step: it for it in reversed(history)}.values())[
        ::-1
    ]  # each as it was fetched
    # The queue fills during a slow first step, and its batches then come without a wait.
    skipped = _WARM_UP_STEPS + (queue if last.step >= _WARM_UP_STEPS + 2 * queue else 0)
    first = next((it for it in states if it.step >= skipped), last)
    ends = [it for it in states if it.step >= first.step + max(1, workers)]
    if not ends or last.steps is None:
        return None
    # Workers deliver together, so only whole rounds of them show their rate.
    rounds = (it for it in reversed(ends[len(ends) // 2 :]) if _is_round(it, first, workers))
    end = next(rounds, ends[-1])
    steps, timed_s = end.step - first.step, end.time_s - first.time_s
    step_wait_s = (end.wait_s - first.wait_s) / steps
    start_s = last.start_s if workers and not last.is_persistent else 0.0
    wait_s = start_s + step_wait_s * max(0, last.steps - (workers if start_s else 0))
    time_s = wait_s + (timed_s / steps - step_wait_s) * last.steps
    return Pace(time_s, wait_s, start_s, last.steps, last.samples, steps, timed_s, True)


def _is_round(end: Pass, first: Pass, workers: int) -> bool:
    return (end.step - first.step) % max(1, workers) == 0
