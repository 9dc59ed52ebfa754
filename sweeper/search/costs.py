"""What probes, epochs and switching between trials cost, in seconds of a slot."""

import statistics
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sweeper.config.plan import Fidelity
from sweeper.search.surrogate.acquisition import RunCosts
from sweeper.search.surrogate.gaussian_process import Array, Indices
from sweeper.state.events import Timing
from sweeper.state.open_job import reads_like_whole_set
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

COST_MARGIN = 1.15  # on the forecast of a job that must end in time
_LATEST = 50
_USUAL_PROBE_SHARE = 0.2  # of an epoch
_SWITCH_STARTUPS = 2.0  # a switch also loads a checkpoint and warms the kernels up again
_SWITCHES_PER_SEGMENT, _VALIDATIONS_PER_SEGMENT = 6.0, 2.0  # the least that a segment lasts
_FORWARD_SHARE = 0.45  # of the model's time in a training step, and some for its loader
_SEGMENT_GROWTH = 0.5  # of the epochs done, since each further one says less


@dataclass(frozen=True)
class Costs:
    """The costs at one fidelity. Shares are of an epoch on the whole training set."""

    fidelity: Fidelity
    all_items: int  # for training
    whole_val_share: float
    probe_share: float
    switch_s: float
    usual_probe_s: float
    can_pause: bool
    controls_validation: bool
    validates_every_epoch: bool  # else once a job
    curve_share: float  # of the data, that trials' first runs have

    @classmethod
    def of(cls, state: SweepState) -> Self:
        """The costs at the sweep's own fidelity, from its latest timed trials."""
        traits = state.spec.traits
        timed = [trial for trial in state.trials[-_LATEST:] if trial.last_timing]
        timings = [trial.last_timing for trial in timed if trial.last_timing]
        others = [trial for trial in timed if trial.number != BASELINE]
        probes = [it.probe_s / it.epoch_time_s for it in others if it.probe_s and it.epoch_time_s]
        is_validation_rare = state.plan and not state.plan.validates_every_epoch
        return cls(
            fidelity=state.fidelity,
            all_items=state.spec.data.train,
            whole_val_share=_whole_val_share(state, timed),
            probe_share=statistics.median(probes or [_USUAL_PROBE_SHARE]),
            switch_s=_SWITCH_STARTUPS * statistics.median([it.startup_s for it in timings] or [0]),
            usual_probe_s=statistics.median([it.probe_s for it in timed if it.probe_s] or [0]),
            can_pause=traits.can_pause,
            controls_validation=traits.controls_validation,
            validates_every_epoch=not (traits.controls_validation and is_validation_rare),
            curve_share=state.train_share,
        )

    def at(self, fidelity: Fidelity) -> Self:
        """The costs at another fidelity, validating once a job where sweeper controls that."""
        return replace(self, fidelity=fidelity, validates_every_epoch=not self.controls_validation)

    @property
    def epochs(self) -> int:
        return self.fidelity.epochs

    @property
    def train_share(self) -> float:
        return self.fidelity.train_items / self.all_items

    @property
    def val_share(self) -> float:
        """One validation on the search's items."""
        return self.whole_val_share * self.fidelity.portions.val

    @property
    def score_share(self) -> float:
        """One validation on the items that confirm a score, if sweeper can ask for one."""
        items = self.fidelity.portions.held_out or self.fidelity.portions.val
        return self.whole_val_share * items if self.controls_validation else 0.0

    @property
    def epoch_share(self) -> float:
        """An epoch, with its validation if each has one."""
        return self.train_share + (self.val_share if self.validates_every_epoch else 0.0)

    @property
    def is_more_data(self) -> bool:
        return self.train_share > self.curve_share

    def training_s(self, epoch_time_s: float, done: int = 0) -> float:
        """A first run, from epoch `done` to its end."""
        share = (self.epochs - done) * self.epoch_share + self._closing_share
        return self.switch_s + share * epoch_time_s

    def scored_run_s(self, epoch_time_s: float) -> float:
        """A first run that is also scored on the confirming items."""
        return self.training_s(epoch_time_s) + self.score_share * epoch_time_s

    def job_s(self, trial: Trial, epochs: int) -> float:
        """A job that trains so many epochs, or without any a probe."""
        if not epochs:
            return trial.probe_s or self.usual_probe_s
        return self.training_s(self.paid_epoch_s(trial), self.epochs - epochs)

    def to_finish_s(self, trial: Trial) -> float:
        fill_s = 0.0 if trial.curve else self.train_share * whole_fill_s(trial.last_timing)
        done = len(trial.curve) if self.can_pause else 0
        return fill_s + self.training_s(self.paid_epoch_s(trial), done)

    def retraining_s(self, trial: Trial) -> float:
        """A trial's run on a fresh seed, which our own loop validates only at its end."""
        each = self.train_share if self.controls_validation else self.epoch_share
        return self.switch_s + (self.epochs * each + self.score_share) * self.paid_epoch_s(trial)

    def paid_epoch_s(self, trial: Trial) -> float:
        """What the sweep pays, which is more than the epoch time if the cache is crowded."""
        time_s, last = trial.epoch_time_s or 0.0, trial.curve[-1] if trial.curve else None
        is_own = trial.curve_from is None
        if last and is_own and not reads_like_whole_set(last, trial.last_timing, False):
            return max(time_s, last.train_time_s / self.curve_share)
        return time_s

    @property
    def _closing_share(self) -> float:
        return 0.0 if self.validates_every_epoch else self.val_share

    def segments(
        self, epoch_time_s: Array, done: Indices, is_probed: bool
    ) -> tuple[Indices, RunCosts]:
        """The epoch at which each candidate would next be looked at, and the costs around it."""
        epoch_s, left = self.epoch_share * epoch_time_s, self.epochs - done
        closing_s = self._closing_share * epoch_time_s
        least_s = _SWITCHES_PER_SEGMENT * self.switch_s + _VALIDATIONS_PER_SEGMENT * closing_s
        length = np.maximum(least_s / epoch_s, _SEGMENT_GROWTH * done)
        length = np.clip(np.rint(length), 1, left).astype(np.intp)
        length = np.where(2 * (left - length) < length, left, length)  # no short last segment
        rest = left - length
        return done + length, RunCosts(
            probe_s=(0.0 if is_probed else self.probe_share) * epoch_time_s,
            next_s=self.switch_s + closing_s + length * epoch_s,
            rest_s=np.where(rest > 0, self.switch_s + closing_s, 0) + rest * epoch_s,
        )


def _whole_val_share(state: SweepState, timed: list[Trial]) -> float:
    """What validating on the whole set takes: as measured, or else from the probes' bounds."""
    val_part, is_ours = state.val_items / state.spec.data.val, state.spec.traits.controls_validation
    measured = [
        state.train_share * last.val_time_s / last.train_time_s / val_part
        for trial in timed
        if trial.curve and ((last := trial.curve[-1]).is_scored or not is_ours)
    ]
    forecast = []
    for timing in filter(None, (trial.last_timing for trial in timed)):
        share = min(1.0, _FORWARD_SHARE + 2 * timing.data_wait_fraction) if is_ours else 1
        if timing.val_time_s or not timing.loader:  # only the hook's first timing measures it
            forecast.append(timing.val_time_s / timing.epoch_time_s * share)
    return statistics.median(measured or forecast or [0])


def whole_fill_s(timing: Timing | None) -> float:
    """What filling the cache with the whole data set would have taken, when this was timed."""
    return timing.cache.fill_s if timing and timing.cache else 0.0
