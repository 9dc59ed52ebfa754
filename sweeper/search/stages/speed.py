"""Choosing speed knobs by probes. They cannot change the weights, so they cost no epochs."""

import math
from collections.abc import Iterator

from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.space import Choice, Domain
from sweeper.search.costs import whole_fill_s
from sweeper.search.schema import KnobSchema
from sweeper.state.events import Timing
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

_NOISE = 1.1  # probes that differ by less are not told apart
_SIMILAR = 1.5  # in guessed work and in epoch time
_STARVED = 0.1  # of the time spent waiting for data
_STEPS_OF_A_RANGE = 6
_FILL_SHARE = 0.1  # of the budget, that filling the cache for one size may take
_SAVING_SHARE = 0.5  # or else of the decoding that it saves one trial
_HIDDEN_WITHOUT_WORKERS, _HIDDEN_A_WORKER = 0.15, 1.5  # epochs of decoding that may go unnoticed


class SpeedTuner:
    """A local search over a trial's speed knobs, for the cheapest that are about the fastest."""

    def __init__(self, state: SweepState, schema: KnobSchema) -> None:
        self._schema = schema
        domains = state.spec.space.domains
        self._values = {
            name: _steps(domains[name]) for name in schema.speed_of(state.spec.baseline)
        }
        self._are_swept = any(len(values) > 1 for values in self._values.values())

    def first(self, state: SweepState, knobs: KnobValues) -> KnobValues:
        """The knobs to start with: the most similar trial's, or what starves a model least."""
        chosen = self._chosen(state)
        if not chosen:
            return self._extreme(knobs, is_generous=True)
        nearest = min(chosen, key=lambda it: self._distance(it.knobs, knobs))
        return self._canonical(knobs, self._schema.speed_of(nearest.knobs))

    def alternatives(self, trial: Trial) -> list[KnobValues]:
        """Other speed knobs that may mend a failure, or speed the baseline up, as a new trial."""
        if trial.status == "host_oom":
            least = self._extreme(trial.knobs, is_generous=False)
            own = self._resource_use(self._schema.speed_of(trial.knobs), only_memory=True)
            options = (least, *self._neighbours(trial.knobs, least))
            return [it for it in options if self._resource_use(it, only_memory=True) < own]
        if trial.was_too_slow:
            return [self._extreme(trial.knobs, is_generous=True)]
        if trial.number == BASELINE and not trial.has_failed:
            return [self._extreme(trial.knobs, is_generous) for is_generous in (True, False)]
        return []

    def is_open(self, trial: Trial) -> bool:
        """Whether its speed knobs are still to be chosen. The baseline keeps the user's."""
        is_settled = trial.number == BASELINE or trial.has_chosen_speed or trial.status != "probed"
        return self._are_swept and not is_settled

    def next_step(self, state: SweepState, trial: Trial) -> tuple[KnobValues, bool]:
        """Speed knobs, and whether they are the choice or are first to be probed."""
        assert trial.last_timing is not None
        own = self._schema.speed_of(trial.knobs)
        timings = [(own, trial.last_timing)]
        timings += [(it.speed, it.timing) for it in trial.speed_probes if it.timing]
        affordable = [it for it in timings if _is_worth_filling(state, it[1])]
        if affordable and not trial.speed_probes and self._is_known_to_suit(state, trial):
            return own, True
        timed = [(speed, timing.epoch_time_s) for speed, timing in affordable or timings]
        fastest, least_s = min(timed, key=lambda it: it[1])
        cheapest = min(
            (it for it, time_s in timed if time_s <= _NOISE * least_s), key=self._resource_use
        )
        tried = [own, *(probe.speed for probe in trial.speed_probes)]
        variants = self._schema.loader_variants(state.trials)[self._schema.training_of(trial.knobs)]
        tried += [self._schema.speed_of(variant.knobs) for variant in variants]
        steps = (it for speed in (cheapest, fastest) for it in self._neighbours(trial.knobs, speed))
        useful = (it for it in steps if not any(_needs_cache(it, seen) for _, seen in affordable))
        untried = next((speed for speed in useful if speed not in tried), None)
        return (cheapest, True) if untried is None else (untried, False)

    def _is_known_to_suit(self, state: SweepState, trial: Trial) -> bool:
        assert trial.epoch_time_s is not None
        is_fed = not is_starved(trial)
        return any(
            self._schema.speed_of(other.knobs) == self._schema.speed_of(trial.knobs)
            and self._distance(other.knobs, trial.knobs) < math.log(_SIMILAR) * (1 + is_fed)
            and (is_fed or 1 / _SIMILAR < (other.epoch_time_s or 0) / trial.epoch_time_s < _SIMILAR)
            for other in self._chosen(state)
        )

    def _chosen(self, state: SweepState) -> list[Trial]:
        """Trials that chose by probes of their own. The baseline's variant had one choice less."""
        baseline = self._schema.training_of(state.spec.baseline)
        return [
            trial
            for trial in state.trials
            if trial.has_chosen_speed and trial.speed_probes and not trial.has_failed
            if self._schema.training_of(trial.knobs) != baseline
        ]

    def _distance(self, one: KnobValues, other: KnobValues) -> float:
        return abs(math.log(self._schema.relative_cost(one) / self._schema.relative_cost(other)))

    def _extreme(self, knobs: KnobValues, is_generous: bool) -> KnobValues:
        speed = {}
        for name, values in self._values.items():
            knob = self._schema.knobs[name]
            wanted = True if is_generous and isinstance(knob.default, bool) else knob.default
            usual = wanted if wanted in values else values[0]
            speed[name] = values[-1 if is_generous else 0] if knob.cost == "grows" else usual
        return self._canonical(knobs, speed)

    def _neighbours(self, knobs: KnobValues, speed: KnobValues) -> Iterator[KnobValues]:
        """A step in one knob, the cheaper way first."""
        # An idle knob may have been canonicalised to a value that is not listed.
        listed = {
            name: value if value in self._values[name] else self._values[name][0]
            for name, value in speed.items()
        }
        for name, values in self._values.items():
            at = values.index(listed[name])
            is_ordered = self._schema.knobs[name].is_number
            for value in values[max(0, at - 1) : at + 2] if is_ordered else values:
                yield self._canonical(knobs, listed | {name: value})

    def _canonical(self, knobs: KnobValues, speed: KnobValues) -> KnobValues:
        return self._schema.speed_of(self._schema.canonicalise(knobs | speed) or knobs)

    def _resource_use(self, speed: KnobValues, only_memory: bool = False) -> list[float]:
        knobs = self._schema.knobs
        return [
            float(value) if knobs[name].cost == "grows" else value != knobs[name].default
            for name, value in speed.items()
            if knobs[name].cost == "grows" or not only_memory
        ]


def is_starved(trial: Trial) -> bool:
    """Whether a trial spends a notable part of its time waiting for data."""
    return trial.last_timing is not None and trial.last_timing.data_wait_fraction >= _STARVED


def _is_worth_filling(state: SweepState, timing: Timing) -> bool:
    """Whether filling the cache is quick, or at least quicker than decoding in every epoch."""
    decoding_s = state.epochs * (timing.uncached_load_s or 0) / len(state.hardware.slots[0])
    quick_s = _FILL_SHARE * state.budget_s / state.train_share
    return whole_fill_s(timing) <= max(quick_s, _SAVING_SHARE * decoding_s)


def _needs_cache(speed: KnobValues, cached: Timing) -> bool:
    """Whether these knobs are clearly slower without the cache, where a probe is dearest."""
    if speed.get("cache") or cached.uncached_load_s is None:
        return False
    hidden = _HIDDEN_A_WORKER * int(speed["workers"]) or _HIDDEN_WITHOUT_WORKERS
    return cached.uncached_load_s > hidden * cached.epoch_time_s


def _steps(domain: Domain) -> tuple[KnobValue, ...]:
    if isinstance(domain, Choice):
        return domain.values
    # The first few workers matter most.
    shares = [(step / (_STEPS_OF_A_RANGE - 1)) ** 2 for step in range(_STEPS_OF_A_RANGE)]
    values = {domain.tidy(domain.low + share * (domain.high - domain.low)) for share in shares}
    return tuple(sorted(values))
