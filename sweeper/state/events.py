"""The entries of a sweep's journal. Their fields are the stored format: add, never change."""

import re
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from sweeper.base.record import Record, updated
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import CacheForecast, TimeSplit
from sweeper.config.plan import Fidelity, Plan
from sweeper.config.spec import SweepSpec
from sweeper.state.ablation import Ablation
from sweeper.state.hardware import Hardware

# A probe estimates the epoch time quickly; a timing measures it with the other slots idle.
# A retraining starts a finished trial again from a fresh seed.
JobKind = Literal["probe", "train", "retrain", "timing"]
Stage = Literal["plan", "search", "confirm", "ladder"]  # the last is an ablation's stored name
# What a trial was made for. The baseline and loader variants count as the race's.
Origin = Literal["race", "stand_in", "step", "combination"]
Failure = Literal["host_oom", "gpu_oom", "hung", "diverged", "crashed"]
Outcome = Literal["done", "interrupted", "out_of_budget", "too_slow", "disk_full"] | Failure
# The kinds of crash that something is decided from. A `cause` is for people, and may be reworded.
# killed: a process got SIGKILL. no_result: a command's output held no epoch, or no metric.
Reason = Literal["killed", "worker_died", "no_result"]
Ending = Literal[
    "budget", "space", "trials", "nothing_fits", "stopped", "disk_full", "failing", "cluster_lost"
]


class Usage(Record):
    """What a job has used so far. A value that cannot be read is None, never zero."""

    peak_ram_bytes: int | None = None
    peak_vram_bytes: int | None = None  # of the fullest GPU
    gpu_utilization: float | None = None  # mean, 0 to 1
    gpu_power_w: float | None = None  # mean, of all its GPUs together


class TrainingLoader(Record):
    """The DataLoader of a user's script over which each of its epochs is one pass."""

    name: str  # by which the start-up hook finds it again
    steps: int
    can_be_cut: bool  # the script has been seen to follow shorter passes


class Timing(Record):
    """A configuration's epoch time, as a probe or a timing measured it."""

    epoch_time_s: float
    val_time_s: float
    startup_s: float
    is_whole_pass: bool  # False if scaled up from some steps
    data_wait_fraction: float = 0.0
    split: TimeSplit | None = None  # of the steps that show the steady state
    cache: CacheForecast | None = None  # what the reads were weighted by
    uncached_load_s: float | None = None  # an epoch's decoding on one core, which the cache saves
    compile_s: float = 0.0
    measuring_s: float | None = None  # of its job's busy time, what a training would not spend
    save_s: float | None = None  # for a checkpoint, if that was timed too
    needs_epochs: bool = False  # of a command without step lines, which no probe can time
    loader: TrainingLoader | None = None  # of a command that the start-up hook can time


class Score(Record):
    """A validation's result. It is recorded for the samples that are kept for confirming."""

    metric: float
    other_metrics: dict[str, float] = Field(default_factory=dict)
    # Mean scores of the same groups of samples for every trial; empty if the task gives none.
    groups: tuple[float, ...] = ()


class Epoch(Record):
    """The score and the times of one finished epoch."""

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
    # Spent in or before this epoch, and no part of its time.
    cache_fill_s: float = 0.0
    compile_s: float = 0.0


class SweepCreated(Record):
    """A journal's first entry: what the sweep was asked to do."""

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
    """A node of the cluster stopped answering, and its slots are gone."""

    type: Literal["node_lost"] = "node_lost"
    node: str


class BudgetPlanned(Record):
    """The budget was divided, which fixes how much each trial trains."""

    type: Literal["budget_planned"] = "budget_planned"
    plan: Plan


class FidelityRaised(Record):
    """The finalists are to train on more data or for longer. It replaces any earlier such runs."""

    type: Literal["fidelity_raised"] = "fidelity_raised"
    fidelity: Fidelity
    finalists: tuple[int, ...]
    seed: int


class EarlierRun(Record):
    """A run on a fresh seed, in an earlier sweep."""

    seed: int
    epochs: int
    score: Score


class EarlierTime(Record):
    """An epoch time that an earlier sweep measured. The fields are a `Measurement`'s."""

    epoch_time_s: float
    quality: int
    hardware: str
    launch: int
    was_alone: bool


class EarlierTrial(Record):
    """A trial of an earlier sweep. Times and memory that no longer hold are left out."""

    knobs: KnobValues
    drawn: KnobValues
    origin: Origin = "race"
    weights_sha256: str | None = None
    is_complete: bool = False
    failure: Failure | None = None
    cause: str = ""
    curve: tuple[Epoch, ...] = ()
    of_epochs: int = 0  # the length of a whole curve, in the sweep that trained it
    score_holds: bool = True  # it would score the same in this sweep
    curve_from: int | None = None
    retrainings: tuple[EarlierRun, ...] = ()
    higher_run: EarlierRun | None = None
    has_chosen_speed: bool = False
    times: tuple[EarlierTime, ...] = ()
    last_timing: Timing | None = None
    probe_s: float | None = None
    probe_start_s: float | None = None
    usage: Usage = Usage()


class ResultsInherited(Record):
    """`sweeper run --from`: a copy of all that this sweep takes from the earlier one."""

    type: Literal["results_inherited"] = "results_inherited"
    source: str  # the name of its folder
    launches: int  # that it had; this sweep's are counted on from there
    plan: Plan | None  # set if its fidelity is kept
    raised: FidelityRaised | None
    trials: tuple[EarlierTrial, ...]  # this sweep's first: the baseline, and those that are kept
    guides: tuple[EarlierTrial, ...]  # which only the surrogate learns from
    is_baseline_outside: bool  # the new space has ruled it out, so it cannot be the pick


class TrialProposed(Record):
    """The search added a configuration to try."""

    type: Literal["trial_proposed"] = "trial_proposed"
    trial: int
    knobs: KnobValues
    drawn: KnobValues  # the point in the space, before knobs without effect were canonicalised
    origin: Origin = "race"


class JobStarted(Record):
    """A probe, timing or training of a trial was given its slots."""

    type: Literal["job_started"] = "job_started"
    job: int
    trial: int
    kind: JobKind
    last_epoch: int | None = None  # where a training pauses
    speed: KnobValues | None = None  # for a probe of other speed knobs than the trial's
    seed: int | None = None  # for a retraining
    sets_pace: bool = False  # for a timing, by which the times of earlier runs are rescaled
    node: str = ""


class JobTimed(Record):
    """A job measured its trial's epoch time."""

    type: Literal["job_timed"] = "job_timed"
    job: int
    timing: Timing
    device_name: str


class EpochFinished(Record):
    """A job trained one more epoch."""

    type: Literal["epoch_finished"] = "epoch_finished"
    job: int
    epoch: Epoch
    device_name: str
    usage: Usage = Usage()


class JobEnded(Record):
    """A job is over, and all its processes are gone."""

    type: Literal["job_ended"] = "job_ended"
    job: int
    outcome: Outcome
    cause: str = ""
    reason: Reason | None = None
    missing_file: str = ""  # the path, if it crashed for want of one
    may_be_transient: bool = False
    busy_s: float = 0.0
    usage: Usage = Usage()


class CurveShared(Record):
    """`trial` differs from `source` only in speed knobs, so it takes its scores untrained."""

    type: Literal["curve_shared"] = "curve_shared"
    trial: int
    source: int


class SpeedChosen(Record):
    """Probes have decided the trial's speed knobs."""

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
    """The driver stopped. `sweeper resume` may start another run."""

    type: Literal["run_ended"] = "run_ended"
    ending: Ending
    detail: str = ""
    reason: Reason | None = None  # of the crash that made it give up


class StageStarted(Record):
    """The sweep went on to another stage."""

    type: Literal["stage_started"] = "stage_started"
    stage: Stage
    search_ending: RunEnded | None = None  # how the run will end, once confirming is done


Event = Annotated[
    SweepCreated
    | RunStarted
    | ResultsInherited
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
    """One row of the journal: an event, and when it happened."""

    at: float  # Unix time
    elapsed_s: float  # budget spent
    event: Event

    @field_validator("event")
    @classmethod
    def _upgrade(cls, event: Event, info: ValidationInfo) -> Event:
        """Gives a reason to an ending that was stored before endings had one."""
        is_old = info.mode == "json" and "reason" not in event.model_fields_set
        if is_old and isinstance(event, JobEnded):
            missing = re.search(r"\[Errno 2\][^']*'([^']*)", event.cause)
            path = missing[1] if missing else ""
            return updated(event, reason=_old_reason(event.cause), missing_file=path)
        if is_old and isinstance(event, RunEnded):
            return updated(event, reason=_old_reason(event.detail))
        return event


def _old_reason(cause: str) -> Reason | None:
    """Reads the wording of those old journals. It must not follow changes to our messages."""
    if cause.startswith("it gave no"):
        return "no_result"
    if cause.startswith("a loader worker died"):
        return "worker_died"
    return "killed" if "SIGKILL" in cause else None
