"""One piece of work on one configuration, and the messages about it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from sweeper.core.events import EpochFinished, JobEnded, JobKind, JobTimed
from sweeper.core.knobs import KnobValues
from sweeper.core.record import Record
from sweeper.core.spec import Gpu, Limits


class Job(Record):
    id: int
    kind: JobKind

    task: str
    data_index: Path  # pickled by the process that made this job
    score_index: Path | None = None  # data to score on after the last epoch
    knobs: KnobValues
    weights: Path | None = None
    epochs: int
    seed: int

    checkpoint: Path
    epochs_recorded: int = 0  # these are not reported again
    last_epoch: int | None = None  # where to pause
    save_weights_to: Path | None = None
    measure_s: float = 0.0  # how long a probe or timing should take
    is_whole_pass: bool = False
    checks_memory: bool = True  # by also starting to validate
    give_up_s: float | None = None

    device: Literal["cpu", "cuda"]
    device_name: str
    gpu: Gpu | None = None
    cores: tuple[int, ...]
    threads: int
    limits: Limits = Limits()
    ram_share_bytes: int  # what this job can have without starving its neighbours

    log: Path
    scratch: Path


class Progress(Record):
    """A sign of life from the trial or one of its loader workers."""

    type: Literal["progress"] = "progress"
    job: int
    pid: int
    share_of_epoch: float | None = None


class ChildStarted(Record):
    type: Literal["child_started"] = "child_started"
    pid: int


class ChildExited(Record):
    """The child and everything it started are gone."""

    type: Literal["child_exited"] = "child_exited"
    exit_code: int  # negative for a signal


Report = Progress | JobTimed | EpochFinished | JobEnded
Message = Report | ChildStarted | ChildExited

MESSAGES: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])
