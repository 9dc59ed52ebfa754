"""A trial as a config that `sweeper train` takes."""

from sweeper.core.config import Config, Measured
from sweeper.core.front import Point
from sweeper.core.knobs import KnobValues
from sweeper.core.plan import Portions
from sweeper.core.spec import WeightsOrigin
from sweeper.core.state import SweepState


def bare_config(state: SweepState, knobs: KnobValues) -> Config:
    spec, origin = state.spec, weights_of(state, knobs)
    return Config(
        task=spec.task,
        command=spec.command,
        data=spec.data.path,
        data_options=spec.data.options,
        epochs=spec.epochs,
        seed=spec.seed,
        split_seed=spec.seed,
        cores=len(state.hardware.slots[0]),
        weights=origin.file if origin else None,
        cache=spec.cache,
        knobs=knobs,
    )


def config_of(state: SweepState, sweep_name: str, point: Point) -> Config:
    origin = weights_of(state, point.trial.knobs)
    measured = Measured(
        sweep=sweep_name,
        trial=point.trial.number,
        metric=point.metric,
        epoch_time_s=round(point.epoch_time_s, 4),
        epoch_time_estimated=point.trial.epoch_time_estimated,
        hardware=point.trial.timed_on or state.hardware.slot_description,
        data_fingerprint=state.spec.data.fingerprint,
        weights_sha256=origin.sha256 if origin else None,
        seeds=tuple(point.trial.confirmed),
        portions=state.plan.portions if state.plan else Portions(),
    )
    return bare_config(state, point.trial.knobs).model_copy(update={"measured": measured})


def weights_of(state: SweepState, knobs: KnobValues) -> WeightsOrigin | None:
    return state.spec.weights.get(str(knobs.get("backbone"))) if knobs.get("pretrained") else None
