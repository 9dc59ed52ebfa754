"""A trial as a config that `sweeper train` takes."""

from sweeper.base.record import updated
from sweeper.config.config_file import Config, HigherScore, Measured
from sweeper.config.knobs import KnobValues
from sweeper.config.spec import WeightsOrigin
from sweeper.state.front import Point
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial


def bare_config(state: SweepState, knobs: KnobValues) -> Config:
    """A config that trains these knobs as the sweep would, without any measured figures."""
    spec, origin = state.spec, weights_of(state, knobs)
    return Config(
        task=spec.task,
        command=spec.command,
        data=spec.data.path,
        data_options=spec.data.options,
        epochs=state.run_epochs,
        seed=spec.seed,
        split_seed=spec.seed,
        cores=len(state.hardware.slots[0]),
        weights=origin.file if origin else None,
        cache=spec.cache,
        knobs=knobs,
    )


def config_of(state: SweepState, sweep_name: str, point: Point) -> Config:
    """A finished trial's config with what the sweep measured of it, as in recommended.yaml."""
    origin = weights_of(state, point.trial.knobs)
    measured = Measured(
        sweep=sweep_name,
        trial=point.trial.number,
        metric=point.metric,
        epochs=state.epochs,
        epoch_time_s=round(point.epoch_time_s, 4),
        epoch_time_estimated=point.trial.epoch_time_estimated,
        hardware=point.trial.timed_on or state.hardware.slot_description,
        data_fingerprint=state.spec.data.fingerprint,
        weights_sha256=origin.sha256 if origin else None,
        seeds=tuple(point.trial.confirmed),
        portions=state.fidelity.portions,
        higher_fidelity=_higher_score(state, point.trial),
    )
    return updated(bare_config(state, point.trial.knobs), measured=measured)


def _higher_score(state: SweepState, trial: Trial) -> HigherScore | None:
    score, fidelity = trial.higher_score, state.higher_fidelity
    if score is None or fidelity is None:
        return None
    share = fidelity.train_items / state.spec.data.train
    return HigherScore(
        metric=score.metric, epochs=fidelity.epochs, data_fraction=float(f"{share:.4g}")
    )


def weights_of(state: SweepState, knobs: KnobValues) -> WeightsOrigin | None:
    """The starting weights of a trial with these knobs, if it is pretrained."""
    return state.spec.weights.get(str(knobs.get("backbone"))) if knobs.get("pretrained") else None
