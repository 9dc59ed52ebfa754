"""What probes, epochs and switching between trials cost, in seconds of a slot."""

import statistics
from dataclasses import dataclass
from typing import Self

import numpy as np

from sweeper.core.events import Timing
from sweeper.core.readings import reads_like_whole_set
from sweeper.core.state import SweepState
from sweeper.core.trial import Trial
from sweeper.search.gain import Work
from sweeper.search.gaussian_process import Array, Indices

_LATEST = 50
_USUAL_PROBE_SHARE = 0.2  # of an epoch
_SWITCH_STARTUPS = 2.0  # a switch also loads a checkpoint and warms the kernels up again
_SWITCHES_A_STINT = 6.0  # the least that a stint lasts
_STINT_GROWTH = 0.5  # of the epochs done, since each further one says less


@dataclass(frozen=True)
class Costs:
    """Shares are of an epoch on the whole training set."""

    epochs: int
    epoch_share: float  # an epoch on the search's part, with its validation
    probe_share: float
    switch_s: float
    train_share: float
    usual_probe_s: float
    can_pause: bool

    @classmethod
    def of(cls, state: SweepState) -> Self:
        timed = [trial for trial in state.trials[-_LATEST:] if trial.last_timing]
        timings = [trial.last_timing for trial in timed if trial.last_timing]
        val_part = state.val_items / state.spec.data.val
        bounds = [val_part * it.val_time_s / it.epoch_time_s for it in timings]
        measured = [
            state.train_share * it.curve[-1].val_time_s / it.curve[-1].train_time_s
            for it in timed
            if it.curve
        ]
        probes = [
            it.probe_s / it.epoch_time_s
            for it in timed
            if it.probe_s and it.epoch_time_s and not it.is_baseline
        ]
        return cls(
            epochs=state.epochs,
            epoch_share=state.train_share + statistics.median(measured or bounds or [0]),
            probe_share=statistics.median(probes or [_USUAL_PROBE_SHARE]),
            switch_s=_SWITCH_STARTUPS * statistics.median([it.startup_s for it in timings] or [0]),
            train_share=state.train_share,
            can_pause=state.spec.can_pause,
            usual_probe_s=statistics.median([it.probe_s for it in timed if it.probe_s] or [0]),
        )

    def training_s(self, epoch_time_s: float, done: int = 0) -> float:
        return self.switch_s + (self.epochs - done) * self.epoch_share * epoch_time_s

    def job_s(self, trial: Trial, epochs: int) -> float:
        """Without epochs it is a probe."""
        if not epochs:
            return trial.probe_s or self.usual_probe_s
        return self.switch_s + epochs * self.epoch_share * self.paid_epoch_s(trial)

    def to_finish_s(self, trial: Trial) -> float:
        fill_s = 0.0 if trial.curve else self.train_share * whole_fill_s(trial.last_timing)
        return fill_s + self.training_s(self.paid_epoch_s(trial), len(trial.curve) * self.can_pause)

    def paid_epoch_s(self, trial: Trial) -> float:
        """What the sweep pays, which is more than the epoch time if the cache is crowded."""
        time_s, last = trial.epoch_time_s or 0.0, trial.curve[-1] if trial.curve else None
        if (
            last
            and trial.curve_from is None
            and not reads_like_whole_set(last, trial.last_timing, False)
        ):
            return max(time_s, last.train_time_s / self.train_share)
        return time_s

    def stints(self, epoch_time_s: Array, done: Indices, is_probed: bool) -> tuple[Indices, Work]:
        """The epoch at which each candidate would next be looked at, and the work around it."""
        epoch_s, left = self.epoch_share * epoch_time_s, self.epochs - done
        length = np.maximum(_SWITCHES_A_STINT * self.switch_s / epoch_s, _STINT_GROWTH * done)
        length = np.clip(np.rint(length), 1, left).astype(np.intp)
        length = np.where(2 * (left - length) < length, left, length)  # no short last stint
        rest = left - length
        return done + length, Work(
            probe_s=self.probe_share * epoch_time_s * (not is_probed),
            next_s=self.switch_s + length * epoch_s,
            rest_s=self.switch_s * (rest > 0) + rest * epoch_s,
        )


def whole_fill_s(timing: Timing | None) -> float:
    """What filling the cache with the whole data set would have taken, when this was timed."""
    return timing.cache.fill_s if timing and timing.cache else 0.0
