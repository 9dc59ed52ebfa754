"""What the start of another run changes in a sweep's record."""

from dataclasses import dataclass, replace

from sweeper.base.record import updated
from sweeper.config.knobs import KnobValues
from sweeper.config.space import Space, fixed
from sweeper.config.spec import SweepSpec
from sweeper.state.events import JobKind, Reason, RunEnded, RunStarted, Stage
from sweeper.state.trial import Trial


@dataclass(frozen=True)
class Crash:
    """A job that crashed or hung and is not retried. Several in a row may end the sweep."""

    trial: int
    kind: JobKind
    cause: str
    had_worked: bool  # the same job on the same trial
    reason: Reason | None
    missing_file: str


@dataclass(frozen=True)
class SetAside:
    """Where the sweep stood when an ablation began, and stands again after it."""

    ended: RunEnded | None
    stage: Stage
    search_ending: RunEnded | None
    elapsed_s: float
    budget_s: float
    crashes: list[Crash]


def resumed_spec(spec: SweepSpec, data_path: str | None, added: KnobValues) -> SweepSpec:
    """The spec with the data's new path, and with the knobs that the task has gained held fixed."""
    if data_path:
        places = {"path": data_path, "named_as": data_path}
        data = spec.data.model_validate({**dict(spec.data), **places})
        spec = updated(spec, data=data)
    if added:
        space = Space(domains=spec.space.domains | {name: fixed(it) for name, it in added.items()})
        spec = updated(spec, space=space, baseline=spec.baseline | added)
    return spec


def resumed_trial(trial: Trial, event: RunStarted, is_reopened: bool, has_moved: bool) -> Trial:
    """The trial as a new run takes it over. `has_moved` means to other hardware."""
    trial = replace(trial, timing_jobs=0, cannot_be_timed=False)
    if is_reopened and trial.status != "complete":
        trial = replace(trial, status="paused", cause="", was_too_slow=False)
    if has_moved:  # scores carry over to other hardware; times do not, and are taken again
        trial = replace(trial, measurements=(), last_timing=None, probe_s=None, speed_probes=())
        trial = replace(trial, probe_start_s=None, overheads=())
    if added := event.added_knobs:
        probes = trial.speed_probes if trial.has_chosen_speed else ()
        trial = replace(
            trial, knobs=trial.knobs | added, drawn=trial.drawn | added, speed_probes=probes
        )
    return trial
