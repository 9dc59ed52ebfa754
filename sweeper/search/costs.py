"""What probes, epochs and switching between trials cost, in seconds of a slot.

A job of n epochs takes `switch_s + n * (between_s + an epoch's own time)`. Both overheads are
medians over finished jobs: a trial's own where it has any, else the latest trials', else probes'.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sweeper.config.plan import Fidelity
from sweeper.search.surrogate.acquisition import RunCosts
from sweeper.search.surrogate.gaussian_process import Array, Indices
from sweeper.state.events import Timing
from sweeper.state.open_job import reads_like_whole_set
from sweeper.state.overhead import Overhead, median_of
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

COST_MARGIN = 1.15  # on the forecast of a job that must end in time
_LATEST = 50
_USUAL_PROBE_SHARE = 0.2  # of an epoch
_SWITCH_STARTUPS = 2.0  # a guess for a command, which also warms up, saves and ends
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
    probe_start_s: float  # which a probe takes besides that share
    switch_s: float  # for each job: its process, CUDA's start, the workers' forks, a first step
    between_s: float  # for each epoch, mostly its checkpoint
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
        others = [trial for trial in timed if trial.number != BASELINE]
        probes = [
            (trial.probe_s - (trial.probe_start_s or 0)) / trial.epoch_time_s
            for trial in others
            if trial.probe_s and trial.epoch_time_s
        ]
        probe_start_s = median_of(trial.probe_start_s for trial in timed)
        startup_s = median_of(it.last_timing.startup_s for it in timed if it.last_timing) or 0.0
        overheads = [overhead for trial in state.trials for overhead in trial.overheads]
        is_validation_rare = state.plan and not state.plan.validates_every_epoch
        guessed = cls(
            fidelity=state.fidelity,
            all_items=state.spec.data.train,
            whole_val_share=_whole_val_share(state, timed),
            probe_share=statistics.median(probes or [_USUAL_PROBE_SHARE]),
            probe_start_s=probe_start_s or 0.0,
            switch_s=probe_start_s or _SWITCH_STARTUPS * startup_s,
            between_s=state.save_s or 0.0,
            usual_probe_s=statistics.median([it.probe_s for it in timed if it.probe_s] or [0]),
            can_pause=traits.can_pause,
            controls_validation=traits.controls_validation,
            validates_every_epoch=not (traits.controls_validation and is_validation_rare),
            curve_share=state.train_share,
        )
        return guessed._learnt_from(overheads[-_LATEST:])

    def _learnt_from(self, jobs: Sequence[Overhead]) -> Self:
        """These costs, with the overheads that finished jobs have shown in place of their own."""
        if not jobs:
            return self
        between_s = median_of(job.between_s for job in jobs)
        between_s = self.between_s if between_s is None else between_s
        if (outside_s := median_of(job.outside_s for job in jobs)) is None:
            return replace(self, between_s=between_s)
        warm_up_s = median_of(job.warm_up_s for job in jobs)
        switch_s = max(0.0, outside_s - between_s) + max(0.0, warm_up_s or 0.0)
        if warm_up_s is None:  # jobs of one epoch show only a part
            switch_s = max(switch_s, self.switch_s)
        return replace(self, switch_s=switch_s, between_s=between_s)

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
        return self.switch_s + (self.epochs - done) * self.between_s + share * epoch_time_s

    def scored_run_s(self, epoch_time_s: float) -> float:
        """A first run that is also scored on the confirming items."""
        return self.training_s(epoch_time_s) + self.score_share * epoch_time_s

    def job_s(self, trial: Trial, epochs: int) -> float:
        """A job that trains so many epochs, or without any a probe."""
        if not epochs:
            return trial.probe_s or self.usual_probe_s
        own = self._learnt_from(trial.overheads)
        return own.training_s(self.paid_epoch_s(trial), self.epochs - epochs)

    def to_finish_s(self, trial: Trial) -> float:
        fill_s = 0.0 if trial.curve else self.train_share * whole_fill_s(trial.last_timing)
        done = len(trial.curve) if self.can_pause else 0
        return fill_s + self._learnt_from(trial.overheads).training_s(
            self.paid_epoch_s(trial), done
        )

    def retraining_s(self, trial: Trial) -> float:
        """A trial's run on a fresh seed, which our own loop validates only at its end."""
        each = self.train_share if self.controls_validation else self.epoch_share
        work_s = (self.epochs * each + self.score_share) * self.paid_epoch_s(trial)
        own = self._learnt_from(trial.overheads)
        return own.switch_s + self.epochs * own.between_s + work_s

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
        epoch_s, left = self.between_s + self.epoch_share * epoch_time_s, self.epochs - done
        closing_s = self._closing_share * epoch_time_s
        least_s = _SWITCHES_PER_SEGMENT * self.switch_s + _VALIDATIONS_PER_SEGMENT * closing_s
        length = np.maximum(least_s / epoch_s, _SEGMENT_GROWTH * done)
        length = np.clip(np.rint(length), 1, left).astype(np.intp)
        length = np.where(2 * (left - length) < length, left, length)  # no short last segment
        rest = left - length
        probe_s = self.probe_start_s + self.probe_share * epoch_time_s
        return done + length, RunCosts(
            probe_s=np.zeros_like(probe_s) if is_probed else probe_s,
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
