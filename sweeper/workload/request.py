"""What a user can ask of a sweep. None means: as the file says, or else the default."""

from dataclasses import dataclass, field
from pathlib import Path

from sweeper.config.loading import CacheSettings
from sweeper.config.options import SweepRequest as SweepRequest
from sweeper.config.price import Prices
from sweeper.config.spec import Limits


@dataclass(frozen=True)
class ResumeRequest:
    sweep: Path | None = None
    added_budget_s: float = 0.0
    added_trials: int = 0
    data: Path | None = None
    gpus: int | None = None
    tracking_uri: str | None = None
    address: str | None = None


@dataclass(frozen=True)
class AblationRequest:
    place: ResumeRequest  # the sweep and where it runs; its additions are not used
    knob: str
    values: str | None = None  # --values
    budget_s: float | None = None


@dataclass(frozen=True)
class TrainRequest:
    config: Path
    data: Path | None = None
    weights: Path | None = None
    epochs: int | None = None
    seed: int | None = None
    cores: int | None = None
    out: Path | None = None
    gpus: int | None = None
    limits: Limits = field(default_factory=Limits)
    as_trial: bool = False
    cache: CacheSettings = field(default_factory=CacheSettings)
    assignments: tuple[str, ...] = ()  # --set


@dataclass(frozen=True)
class WorkloadRequest:
    """One configuration, however it is named."""

    reference: str  # a task, a sweep file (for its baseline), a config, or a sweep's folder
    data: Path | None = None
    assignments: tuple[str, ...] = ()  # --set
    limits: Limits = field(default_factory=Limits)
    cache: CacheSettings = field(default_factory=CacheSettings)
    data_options: tuple[str, ...] = ()
    tao_spec: Path | None = None


@dataclass(frozen=True)
class DiagnoseRequest:
    workload: WorkloadRequest
    budget_s: float | None = None
    tries: tuple[str, ...] = ()  # --try
    cores: int | None = None
    gpus: int | None = None
    output: Path | None = None


@dataclass(frozen=True)
class ScaleRequest:
    workload: WorkloadRequest
    ranks: tuple[int, ...] = ()
    budget_s: float | None = None
    prices: Prices | None = None
    epochs: int | None = None
    cores: int | None = None
    gpus: int | None = None


@dataclass(frozen=True)
class PrepareRequest:
    workload: WorkloadRequest
    out: Path
    shorter_side: int | None = None
    workers: int | None = None
    is_dry_run: bool = False
