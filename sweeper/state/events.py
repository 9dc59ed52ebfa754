"""The entries of a sweep's journal. Their fields are the stored format: add, never change."""

from typing import Annotated, Literal

from pydantic import Field

from sweeper.base.record import Record
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import CacheForecast, TimeSplit
from sweeper.config.plan import Fidelity, Plan
from sweeper.config.spec import SweepSpec
from sweeper.state.ablation import Ablation
from sweeper.state.hardware import Hardware

# A probe estimates the epoch time quickly; a timing measures it with the other slots idle.
# A retraining starts a finished trial again from a fresh seed.
JobKind = Literal["probe", "train", "retrain", "timing"]
Stage = Literal["plan", "search", "confirm", "ladder"]
# What a trial was made for. The baseline and twins count as the race's.
Origin = Literal["race", "stand_in", "step", "combination"]
Failure = Literal["host_oom", "gpu_oom", "hung", "diverged", "crashed"]
Outcome = Literal["done", "interrupted", "out_of_budget", "too_slow", "disk_full"] | Failure
Ending = Literal[
    "budget", "space", "trials", "nothing_fits", "stopped", "disk_full", "failing", "cluster_lost"
]


class Usage(Record):
    """What a job has used so far. A figure that cannot be read is None, never zero."""

    peak_ram_bytes: int | None = None
    peak_vram_bytes: int | None = None  # of the fullest GPU
    gpu_utilization: float | None = None  # mean, 0 to 1
    gpu_power_w: float | None = None  # mean, of all its GPUs together


class Timing(Record):
    epoch_time_s: float
    val_time_s: float
    startup_s: float
    is_whole_pass: bool  # False if scaled up from some steps
    data_wait_fraction: float = 0.0
    split: TimeSplit | None = None  # of the steps that show the steady state
    cache: CacheForecast | None = None  # what the reads were weighted by
    uncached_load_s: float | None = None  # an epoch's decoding on one core, which the cache saves
    compile_s: float = 0.0
    needs_epochs: bool = False  # of a command without step lines, which no probe can time


class Score(Record):
    """A validation's result. It is recorded for the samples that are kept for confirming."""

    metric: float
    other_metrics: dict[str, float] = Field(default_factory=dict)
    # Mean scores of the same groups of samples for every trial; empty if the task gives none.
    groups: tuple[float, ...] = ()


class Epoch(Record):
    number: int  # from 1
    metric: float
    other_metrics: dict[str, float] = Field(default_factory=dict)
    is_scored: bool = True  # else it was not validated, and `metric` means nothing
    is_trained: bool = True  # else the program had stopped early, and its last score stands
    groups: tuple[float, ...] = ()  # after the last epoch: as a Score's, on the search's items
    train_loss: float | None
    train_time_s: float
    data_wait_s: float
    val_time_s: float
    precision: str | None
    is_steady: bool  # False for the first epoch of a process, which pays for warm-up
    score: Score | None = None  # after the last epoch, if the job asked for it
    split: TimeSplit | None = None
    # Spent before this epoch, and no part of its time.
    cache_fill_s: float = 0.0
    compile_s: float = 0.0


class SweepCreated(Record):
    type: Literal["sweep_created"] = "sweep_created"
    spec: SweepSpec


class RunStarted(Record):
    """`sweeper run`, `resume` or `explain --measure` took charge."""

    type: Literal["run_started"] = "run_started"
    hardware: Hardware
    budget_s: float  # in all, earlier runs included
    max_trials: int | None = None
    slot_ram_bytes: int | None = None  # a slot's share of the RAM that was free
    data_path: str | None = None  # set if the data has moved
    address: str | None = None  # of the Ray cluster
    # Knobs that the task has gained since the sweep began, at the values that change nothing.
    added_knobs: KnobValues = Field(default_factory=dict)
    code: dict[str, str] = Field(default_factory=dict)  # a digest of each of the user's files
    # This run measures only that, on a budget of its own.
    ablation: Annotated[Ablation | None, Field(alias="ladder")] = None


class NodeLost(Record):
    type: Literal["node_lost"] = "node_lost"
    node: str


class BudgetPlanned(Record):
    type: Literal["budget_planned"] = "budget_planned"
    plan: Plan


class FidelityRaised(Record):
    """The finalists are to train on more data or for longer. It replaces any earlier such runs."""

    type: Literal["fidelity_raised"] = "fidelity_raised"
    fidelity: Fidelity
    finalists: tuple[int, ...]
    seed: int


class TrialProposed(Record):
    type: Literal["trial_proposed"] = "trial_proposed"
    trial: int
    knobs: KnobValues
    drawn: KnobValues  # the point in the space, before the task settled knobs without effect
    origin: Origin = "race"


class JobStarted(Record):
    type: Literal["job_started"] = "job_started"
    job: int
    trial: int
    kind: JobKind
    last_epoch: int | None = None  # where a training pauses
    speed: KnobValues | None = None  # for a probe of other speed knobs than the trial's
    seed: int | None = None  # for a retraining
    sets_pace: bool = False  # for a timing, by which earlier sittings' times are restated
    node: str = ""


class JobTimed(Record):
    type: Literal["job_timed"] = "job_timed"
    job: int
    timing: Timing
    device_name: str


class EpochFinished(Record):
    type: Literal["epoch_finished"] = "epoch_finished"
    job: int
    epoch: Epoch
    device_name: str
    usage: Usage = Usage()


class JobEnded(Record):
    type: Literal["job_ended"] = "job_ended"
    job: int
    outcome: Outcome
    cause: str = ""
    may_be_transient: bool = False
    busy_s: float = 0.0
    usage: Usage = Usage()


class CurveShared(Record):
    """`trial` differs from `source` only in speed knobs, so it takes its scores untrained."""

    type: Literal["curve_shared"] = "curve_shared"
    trial: int
    source: int


class SpeedChosen(Record):
    """Probes have settled the trial's speed knobs."""

    type: Literal["speed_chosen"] = "speed_chosen"
    trial: int
    speed: KnobValues


class TrialDropped(Record):
    """A paused trial is out of the race for good, and its checkpoint can go."""

    type: Literal["trial_dropped"] = "trial_dropped"
    trial: int
    cause: str


class Tick(Record):
    """Keeps the spent budget on record through long epochs."""

    type: Literal["tick"] = "tick"


class RunEnded(Record):
    type: Literal["run_ended"] = "run_ended"
    ending: Ending
    detail: str = ""


class StageStarted(Record):
    type: Literal["stage_started"] = "stage_started"
    stage: Stage
    search_ending: RunEnded | None = None  # how the run will end, once confirming is done


Event = Annotated[
    SweepCreated
    | RunStarted
    | NodeLost
    | BudgetPlanned
    | FidelityRaised
    | StageStarted
    | TrialProposed
    | JobStarted
    | JobTimed
    | EpochFinished
    | JobEnded
    | CurveShared
    | SpeedChosen
    | TrialDropped
    | Tick
    | RunEnded,
    Field(discriminator="type"),
]


class Entry(Record):
    at: float  # Unix time
    elapsed_s: float  # budget spent
    event: Event
