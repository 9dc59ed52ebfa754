"""The keys of `sweeper train --json`, which docs/reference.md explains. `run.py` fills them in."""

from typing import Literal, TypedDict

from sweeper.config.knobs import KnobValues


class StepDocument(TypedDict, total=False):
    """What the optimizer sees. Absent for a user's own command."""

    global_batch_size: float
    effective_lr: float


class InSweepDocument(TypedDict):
    """What the sweep behind the config measured."""

    trial: int
    metric: float | None
    epochs: int
    data_fraction: float
    epoch_time_s: float
    epoch_time_estimated: bool
    same_data: bool
    higher_fidelity: dict[str, float] | None  # the fields of `HigherScore`


class TrainingDocument(StepDocument):
    """The result of a training, finished or not."""

    state: Literal["finished", "stopped"]
    task: str
    demo_data: bool
    knobs: KnobValues
    seed: int
    seeds: list[int]
    epochs: int
    data_fraction: float
    metric_name: str
    metric: float | None
    other_metrics: dict[str, float]
    metric_by_seed: list[float]
    epoch_time_s: float | None
    epoch_time_estimated: bool
    val_time_s: float | None
    cache_fill_s: float
    compile_s: float
    peak_ram_bytes: int | None
    hardware: str
    curve: list[float | None]
    in_sweep: InSweepDocument | None
    folder: str
    weights_path: str | None
