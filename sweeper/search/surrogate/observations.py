"""A sweep's trials as observations for the surrogate."""

import math
import statistics
from dataclasses import replace

from sweeper.config.goal import sign_of
from sweeper.config.space import Choice, Domain
from sweeper.search.schema import KnobSchema
from sweeper.search.surrogate.features import Encoder
from sweeper.search.surrogate.surrogate import Observation, Surrogate
from sweeper.state.inheriting import taken_over
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

MET, BROKEN = -1.0, 1.0
_JUST_BROKEN = 0.02
_USUAL_ACCURACY = 0.8
_USUAL_TIME_ERROR, _USUAL_WEIGHT = 0.1, 2
_MOST_REPEATS = 3  # more share the same neighbours
_LATEST = 100
_SOURCE, _EARLIER = " source", "earlier"  # no knob's name starts with a space


def new_surrogate(state: SweepState, schema: KnobSchema) -> Surrogate:
    """An unfitted surrogate over the learning knobs that vary."""
    spec = state.spec
    guides = state.inherited.guides if state.inherited else ()
    domains = {name: spec.space.domains[name] for name in schema.learning}
    for knobs in (spec.baseline, *(guide.knobs for guide in guides)):
        domains = {name: _with(domain, knobs[name]) for name, domain in domains.items()}
    domains = {name: domain for name, domain in domains.items() if domain.size > 1}
    if not all(guide.score_holds for guide in guides):
        domains[_SOURCE] = Choice(values=(_EARLIER,))
    return Surrogate(Encoder(domains, reach=1.0 if guides else 0.0), state.epochs)


def guide_observations(state: SweepState, schema: KnobSchema) -> list[Observation]:
    """What an earlier sweep's trials say, though they are none of this one's.

    Scores that no longer hold get a column of their own, so that the model learns how far they
    are off, as a multi-task Gaussian process does. Their curves are stretched to the new length.
    """
    observations = []
    for guide in state.inherited.guides if state.inherited else ():
        trial, stretch = (
            taken_over(guide, -1, sign_of(state.spec.goal)),
            state.epochs / guide.of_epochs,
        )
        seen = observation_of(state, schema, trial)
        observations.append(
            replace(
                seen,
                knobs=trial.knobs | ({} if guide.score_holds else {_SOURCE: _EARLIER}),
                curve={max(1, round(at * stretch)): score for at, score in seen.curve.items()},
                constraints={} if trial.has_failed else seen.constraints,
                is_waiting=False,
                may_lead=False,
                is_guide=True,
            )
        )
    return observations


def sampling_error(state: SweepState) -> float:
    """The std of an accuracy on this few validation samples; zero for other metrics."""
    if state.spec.data.chance is None:
        return 0.0
    return math.sqrt(_USUAL_ACCURACY * (1 - _USUAL_ACCURACY) / state.val_items)


def time_error(state: SweepState) -> float:
    """The std of a measured log epoch time, from how probes and later measurements differ."""
    gaps = [
        math.log(trial.measurements[1].epoch_time_s / trial.measurements[0].epoch_time_s) ** 2 / 2
        for trial in state.trials[-_LATEST:]
        if len(trial.measurements) > 1
    ]
    return math.sqrt(statistics.fmean(gaps + [_USUAL_TIME_ERROR**2] * _USUAL_WEIGHT))


def observation_of(state: SweepState, schema: KnobSchema, trial: Trial) -> Observation:
    """What the surrogate is to learn from one trial."""
    time_s = trial.epoch_time_s
    is_tested = trial.has_failed or trial.last_timing is not None
    repeats = sum(it.quality == trial.quality for it in trial.measurements)
    return Observation(
        knobs=trial.knobs,
        log_guess=schema.log_time_guess(trial.knobs),
        log_time=None if time_s is None else math.log(time_s),
        repeats=min(repeats, _MOST_REPEATS) or 1,
        curve={} if trial.has_failed else scored_curve(state, trial),
        constraints=constraints_of(state, trial) if is_tested else {},
        is_training=trial.number in state.training_trials,
        is_waiting=trial.status == "paused",
        may_lead=not state.is_outside(trial),
    )


def scored_curve(state: SweepState, trial: Trial) -> dict[int, float]:
    """The objective value after each epoch that was validated. Without a metric all count alike."""
    return {
        number: trial.sign * epoch.metric
        for number, epoch in enumerate(trial.curve, 1)
        if epoch.is_scored or not state.spec.has_metric
    }


def constraints_of(state: SweepState, trial: Trial) -> dict[str, float]:
    """A trial's constraint values, feasible at or below zero. Optuna wants every name each time."""
    usage, limits = trial.usage, state.spec.limits
    vram_bytes = limits.max_vram_bytes or min(
        (gpu.memory_bytes for gpu in state.hardware.gpus), default=None
    )
    return {
        "host_ram": _excess(usage.peak_ram_bytes, limits.max_ram_bytes, trial.status == "host_oom"),
        "gpu_memory": _excess(usage.peak_vram_bytes, vram_bytes, trial.status == "gpu_oom"),
        "trains": BROKEN if trial.status in ("hung", "diverged", "crashed") else MET,
    }


def _excess(peak_bytes: int | None, limit_bytes: int | None, ran_out: bool) -> float:
    """As a share of the limit where there is one, so that its edge can be found."""
    if peak_bytes is None or limit_bytes is None:
        return BROKEN if ran_out else MET
    excess = peak_bytes / limit_bytes - 1
    return max(excess, _JUST_BROKEN) if ran_out else min(excess, 0.0)


def _with(domain: Domain, value: bool | int | float | str) -> Domain:
    """The baseline and the guides may lie outside the space."""
    if value in domain or not isinstance(domain, Choice):
        return domain
    values = (*domain.values, value)
    return Choice(values=tuple(sorted(values)) if domain.is_ordered else values)
