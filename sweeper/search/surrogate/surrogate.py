"""The three models kept up to date with a set of trials, for sampler and scheduler alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr

from sweeper.search.surrogate.acquisition import Posterior, Staircase
from sweeper.search.surrogate.features import Encoder, Params
from sweeper.search.surrogate.gaussian_process import Array, Indices, Normal, squared_distances
from sweeper.search.surrogate.models import UNTRIED, ConstraintModel, ScoreModel, TimeModel

# The models' cost is cubic, so they take the trials that matter most and the latest.
_MOST_CURVES, _MOST_TIMES = 100, 200
_TIME_WEIGHT = 0.5  # a sevenfold time is as far away as the other end of a knob's range
_CENTRE_PULL, _CENTRE_TRIALS = 4.0, 10  # the pull halves after this many trials
_LIKELY_FEASIBLE = 0.75
_DUPLICATE_DISTANCE = 0.08**2  # as a share of one knob's range, squared
_TIME_MARGIN = 0.1  # of the span of log times: what the slowest point's score still counts for


@dataclass(frozen=True)
class Observation:
    """What one trial has shown."""

    knobs: Params
    log_guess: float = 0.0
    log_time: float | None = None
    repeats: int = 1  # the measurements behind `log_time`
    curve: Mapping[int, float] = field(default_factory=dict)  # by validated epoch, in order
    constraints: Mapping[str, float] = field(default_factory=dict)
    is_training: bool = False
    is_waiting: bool = False
    may_lead: bool = True  # else it is no bar for the others
    is_guide: bool = False  # from an earlier sweep, and no trial of this one


class Surrogate:
    """Predicts epoch time, final score and feasibility. Trials are named by their numbers."""

    def __init__(self, encoder: Encoder, epochs: int) -> None:
        self.encode, self.epochs = encoder.encode, epochs
        self._of_ranges, self._range_count = encoder.of_ranges, encoder.range_count
        self._time = TimeModel(encoder.groups)
        time_group = encoder.groups.max(initial=-1) + 1
        self._score = ScoreModel(np.append(encoder.groups, time_group), epochs)
        self._constraints = ConstraintModel(encoder.groups)
        self._learnt: dict[str, object] = {}
        self._observations: Sequence[Observation] = ()
        self._usual_log_time = 0.0
        self.knows_times = self.knows_scores = False
        self.leaders: set[int] = set()  # the trials on the front

    def learn(
        self, observations: Sequence[Observation], time_error: float = 0.0, noise: float = 0.0
    ) -> None:
        """Update each model whose data has changed.

        `time_error` is the std of one measurement of a log time, and `noise` that of a score.
        """
        self._observations, self._time_error, self._noise = observations, time_error, noise
        self._trial_rows = self.encode([trial.knobs for trial in observations])
        self._learn_times()
        tested = self._where(lambda it: it.constraints)[-_MOST_TIMES:]
        found = [observations[number].constraints for number in tested]
        if self._has_changed("constraints", found):
            self._constraints.learn(self._rows(tested), found)
        self._learn_scores()

    def log_times(self, rows: Array, log_guesses: Array) -> Normal:
        """The log epoch times of untried rows. Before any timing they are good only for ranking."""
        if not self.knows_times:
            return Normal(log_guesses, np.ones(len(rows)))
        return self._time.predict(rows, UNTRIED + np.arange(len(rows)), log_guesses)

    def expected_scores(self, trials: Sequence[int]) -> Array:
        return self._score.predict(self._timed_rows(trials), np.array(trials, np.intp)).mean

    def chance_to_reach(self, trial: int, objective: float) -> float:
        final = self._score.predict(self._timed_rows([trial]), np.array([trial], np.intp))
        return float(ndtr((final.mean[0] - objective) / final.std[0]))

    @property
    def finished(self) -> tuple[Array, Array]:
        """The log times and the expected scores of the finished trials."""
        return self._log_times[self._finished], self._finished_scores

    def front(self, log_times: Array) -> Staircase:
        """The front, far enough to the right to hold `log_times`."""
        known, levels = self.finished
        every = np.concatenate([known, log_times])
        slowest = every.max() + max(_TIME_MARGIN * np.ptp(every), math.log(1.2))
        return Staircase.of(known, levels, self._floor, slowest)

    def trial_posterior(self, trials: Sequence[int], next_epochs: Indices) -> Posterior:
        runs = np.array(trials, np.intp)
        score, shift = self._preview(self._timed_rows(trials), runs, next_epochs)
        return Posterior(score, shift, Normal(self._log_times[runs], np.zeros(len(runs))))

    def untried_posterior(
        self, rows: Array, log_time: Normal, next_epochs: Indices, can_probe: bool
    ) -> Posterior:
        runs = UNTRIED + np.arange(len(rows))
        score, shift = self._preview(self._with_times(rows, log_time.mean), runs, next_epochs)
        time_shift = log_time.std**2 / np.hypot(log_time.std, self._time_error)
        return Posterior(score, shift, Normal(log_time.mean, np.where(can_probe, time_shift, 0)))

    def weighted(self, rows: Array, values: Array) -> Array:
        """Untried rows' acquisition values, times their chance of being feasible and a prior.

        The prior is exp(-pull · mean squared distance from the ranges' middles), and
        fades as trials are scored. A row that is likely to break a constraint gets -1.
        """
        tried = self._rows(self._where(lambda it: not it.is_guide)[-_MOST_TIMES:])
        distance = squared_distances(rows, tried).min(axis=1, initial=1)
        weights = np.where(distance < _DUPLICATE_DISTANCE, 1e-6, 1.0)  # it could win only by noise
        # A model doubts most at the ends of a range, but people put their best guess in its middle.
        # The mean over the ranges, so that many of them do not put every new trial behind the old.
        off_centre = (rows[:, self._of_ranges] ** 2).sum(axis=1) / max(self._range_count, 1)
        scored = sum(bool(it.curve) for it in self._observations)
        pull = _CENTRE_PULL / (1 + scored / _CENTRE_TRIALS)
        weights *= np.exp(-pull * (off_centre - off_centre.min()))
        chance = self._constraints.chance(rows)
        # Beyond a limit lies the largest gain, so a small chance alone would not keep us out.
        is_likely = chance >= min(_LIKELY_FEASIBLE, chance.max(initial=0))
        return np.where(is_likely, values * weights * chance, -1.0)

    def chance_feasible(self, rows: Array) -> Array:
        return self._constraints.chance(rows)

    def _preview(self, rows: Array, runs: Indices, epochs: Indices) -> tuple[Normal, Array]:
        if not self.knows_scores:  # all are alike, so the cheapest comes first
            return Normal(np.ones(len(rows)), np.ones(len(rows))), np.zeros(len(rows))
        return self._score.preview(rows, runs, epochs)

    def _learn_times(self) -> None:
        """A trial's time is the model's too, or a noisy probe would look like a faster trial."""
        observations = self._observations
        timed = self._where(lambda it: it.log_time is not None)[-_MOST_TIMES:]
        self.knows_times = bool(timed)
        seen = [observations[number] for number in timed]
        facts = [(it.log_guess, it.log_time, it.repeats) for it in seen]
        if timed and self._has_changed("time", facts):
            guesses, times, repeats = np.array(facts, np.float64).T
            rows, runs = self._rows(timed), np.array(timed)
            self._time.learn(rows, runs, guesses, times, self._time_error / np.sqrt(repeats))
            self._smoothed = self._time.predict(rows, runs, guesses).mean
        self._log_times = np.array([it.log_time for it in observations], np.float64)
        if timed:
            self._log_times[timed] = self._smoothed
        if timed and (untimed := self._where(lambda it: it.is_guide and it.log_time is None)):
            guesses = np.array([observations[number].log_guess for number in untimed])
            self._log_times[untimed] = self.log_times(self._rows(untimed), guesses).mean

    def _learn_scores(self) -> None:
        observations = self._observations
        finished = self._where(
            lambda it: it.may_lead and self.epochs in it.curve and it.log_time is not None
        )
        leaders, best = self.leaders, -math.inf
        leaders.clear()
        for number in sorted(finished, key=self._log_times.__getitem__):
            if observations[number].curve[self.epochs] > best:
                leaders.add(number)
                best = observations[number].curve[self.epochs]
        training = self._where(lambda it: it.is_training)
        kept = {*leaders, *training, *self._where(lambda it: it.is_waiting)}
        scored = sorted(self._where(lambda it: it.curve), key=kept.__contains__)[-_MOST_CURVES:]
        curves = [observations[number].curve for number in scored]
        self.knows_scores = bool(scored)
        self._finished = sorted({*scored} & {*finished})
        if not self._has_changed("scores", (scored, curves, training, self._finished)):
            return
        self._floor = min((min(curve.values()) for curve in curves), default=0.0)
        self._finished_scores: Array = np.zeros(0)
        if scored:
            times = [time for it in scored if (time := observations[it].log_time) is not None]
            self._usual_log_time = float(np.mean(times or [0]))
            self._score.learn(self._timed_rows(scored), np.array(scored), curves, self._noise)
            if training:
                self._score.assume(self._timed_rows(training), np.array(training))
            # The model's scores stand on the front, since a run's own may be noise.
            self._finished_scores = self.expected_scores(self._finished)

    def _where(self, is_wanted: Callable[[Observation], object]) -> list[int]:
        """Guides come first, as the oldest."""
        found = [number for number, it in enumerate(self._observations) if is_wanted(it)]
        return sorted(found, key=lambda number: not self._observations[number].is_guide)

    def _rows(self, trials: Sequence[int]) -> Array:
        return self._trial_rows[list(trials)]

    def _timed_rows(self, trials: Sequence[int]) -> Array:
        known = self._log_times[list(trials)]
        return self._with_times(self._rows(trials), np.nan_to_num(known, nan=self._usual_log_time))

    def _with_times(self, rows: Array, log_times: Array) -> Array:
        """The score may depend on how much work an epoch is, whichever knobs make it so."""
        return np.column_stack([rows, (log_times - self._usual_log_time) * _TIME_WEIGHT])

    def _has_changed(self, name: str, facts: object) -> bool:
        has_changed = self._learnt.get(name) != facts
        self._learnt[name] = facts
        return has_changed
