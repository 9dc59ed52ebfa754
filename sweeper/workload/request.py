"""What the commands other than `run` can be asked. None means: as the file says, or the default.

The options that a command shares with `run` are in its `workload`, whose `task` may also name a
config or a sweep's folder.
"""

from dataclasses import dataclass
from pathlib import Path

from sweeper.config.options import SweepRequest


@dataclass(frozen=True)
class ResumeRequest:
    """`sweeper resume`: which sweep, what to add to it, and where it now runs."""

    sweep: Path | None = None
    added_budget_s: float = 0.0
    added_trials: int = 0
    data: Path | None = None
    gpus: int | None = None
    tracking_uri: str | None = None
    address: str | None = None


@dataclass(frozen=True)
class AblationRequest:
    """`sweeper explain --measure`: the knob to vary around the pick."""

    place: ResumeRequest  # the sweep and where it runs; its additions are not used
    knob: str
    values: str | None = None  # --values
    budget_s: float | None = None


@dataclass(frozen=True)
class TrainRequest:
    """`sweeper train`: a config, and what to change in it."""

    workload: SweepRequest
    weights: Path | None = None
    cores: int | None = None
    as_trial: bool = False


@dataclass(frozen=True)
class DiagnoseRequest:
    """`sweeper diagnose`: the configuration, and the changes to try on it."""

    workload: SweepRequest
    budget_s: float | None = None
    tries: tuple[str, ...] = ()  # --try
    cores: int | None = None
    output: Path | None = None


@dataclass(frozen=True)
class ScaleRequest:
    """`sweeper scale`: the configuration, and the numbers of ranks to time."""

    workload: SweepRequest
    ranks: tuple[int, ...] = ()
    budget_s: float | None = None
    epochs: int | None = None
    cores: int | None = None


@dataclass(frozen=True)
class PrepareRequest:
    """`sweeper prepare`: the data, and where its resized copy goes."""

    workload: SweepRequest
    out: Path
    shorter_side: int | None = None
    workers: int | None = None
    is_dry_run: bool = False
