"""A job, which is one piece of work on one configuration, and the messages that it sends."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter

from sweeper.base.record import Record, updated
from sweeper.base.text import printable
from sweeper.config.command import Command
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import CacheAccess
from sweeper.config.options import Limits
from sweeper.config.ranks import ranks_of
from sweeper.script.invocation import Invocation
from sweeper.state.events import EpochFinished, JobEnded, JobKind, JobTimed, Outcome, TrainingLoader
from sweeper.state.hardware import Gpu, Hardware, name_of
from sweeper.state.profile import EpochTiming, Profile, Throughput

# "together" is the stretch of a diagnosis in which loader and model really train.
Activity = Literal["filling", "building", "compiling", "starting", "together"]


class CommandRun(Record):
    """The settings that a job needs only if it runs a user's command."""

    command: Command
    trial_dir: Path | None = None  # without one, nothing that it writes is kept
    data_dir: Path | None = None
    data_fraction: float = 1.0
    wants_timing: bool = False  # of a training that no probe came before
    has_steps: bool = False  # it has been seen to print step lines
    uses_hook: bool = False
    loader: TrainingLoader | None = None  # without it, a timing finds out what the hook can do
    is_cut: bool = False  # the hook is to take `data_fraction` of each epoch
    # Set by the supervisor.
    port: int = 0
    token: str = ""


class Job(Record):
    """All that a child process needs to probe, time or train one configuration."""

    id: int
    kind: JobKind | Literal["profile", "pace", "throughput", "check"]  # these are outside sweeps
    task: str
    run: CommandRun | None = None
    data_index: Path | None  # stored by the process that made this job; a command has none
    wants_score: bool = False  # a final score, with the last epoch
    score_index: Path | None = None  # the data that our loop measures that score on
    cache: CacheAccess
    knobs: KnobValues
    weights: Path | None = None
    epochs: int
    seed: int

    checkpoint: Path
    epochs_recorded: int = 0  # these are not reported again
    last_epoch: int | None = None  # where to pause
    validated_epochs: tuple[int, ...] | None = None  # None is for all
    save_weights_to: Path | None = None
    measure_s: float = 0.0  # how long a probe or timing should take
    is_whole_pass: bool = False
    checks_memory: bool = True  # by also starting to validate
    times_saving: bool = False  # of a checkpoint, for the plan
    warm_samples: int | None = None  # for "pace": keep to so many, whose files are in RAM
    give_up_s: float | None = None

    device: Literal["cpu", "cuda"]
    device_name: str
    node: str = ""
    gpus: tuple[Gpu, ...] = ()
    cores: tuple[int, ...]  # of all its ranks
    threads: int  # of each
    limits: Limits = Limits()
    ram_share_bytes: int  # what this job can have without starving its neighbours

    log: Path
    scratch: Path

    @property
    def ranks(self) -> int:
        return ranks_of(self.knobs)

    @property
    def complaint(self) -> Path:
        """The file in which a check says what is wrong with the user's code."""
        return self.scratch / "complaint.txt"

    @property
    def hook_records(self) -> Path:
        """The file through which a command's start-up hook reports."""
        return self.scratch / f"hook-{self.run.token if self.run else self.id}.jsonl"

    @property
    def cores_per_rank(self) -> int:
        return max(1, len(self.cores) // self.ranks)

    @property
    def place(self) -> str:
        """The node, GPUs and cores, in words for the log."""
        gpus = ",".join(gpu.visible_as for gpu in self.gpus)
        parts = self.node and f"node {self.node}", gpus and f"GPU {gpus}", f"cores {[*self.cores]}"
        return ", ".join(filter(None, parts))

    @property
    def stop_epoch(self) -> int:
        """The last epoch that this job is to train."""
        return self.last_epoch or self.epochs

    def ended(self, outcome: Outcome, cause: str = "", transient: bool = False) -> JobEnded:
        """The report that this job is over."""
        cause = printable(cause)
        return JobEnded(job=self.id, outcome=outcome, cause=cause, may_be_transient=transient)

    def write_log(self, line: str) -> None:
        """Adds a line to the job's log, if the disk allows."""
        with suppress(OSError), self.log.open("a", encoding="utf-8") as log:
            print(line, file=log)

    def invocation(self) -> Invocation:
        """The job's command, with the values for its placeholders."""
        run = self.run
        assert run is not None
        return Invocation(
            command=run.command,
            knobs=self.knobs,
            trial_dir=run.trial_dir or self.scratch / f"trial-{run.token}",
            epochs=self.epochs,
            seed=self.seed,
            cores=self.cores,
            gpus=self.gpus,
            max_ram_bytes=self.limits.max_ram_bytes or self.ram_share_bytes,
            cid_file=self.scratch / f"container-{run.token}",
            data_dir=run.data_dir,
            data_fraction=run.data_fraction,
            stop_epoch=self.last_epoch,
            port=run.port,
        )

    def within(self, hardware: Hardware) -> Self:
        """The same job, given all the cores and GPUs of `hardware`."""
        cores = tuple(core for slot in hardware.slots for core in slot)
        return updated(self, cores=cores).on(hardware.gpus)

    def on(self, gpus: tuple[Gpu, ...]) -> Self:
        """The same job on these GPUs, if there are any."""
        return updated(self, gpus=gpus, device_name=name_of(gpus)) if gpus else self


class Progress(Record):
    """A heartbeat from the job's process or one of its loader workers."""

    type: Literal["progress"] = "progress"
    job: int
    pid: int
    share: float | None = None  # of the epoch, or of filling the cache
    activity: Activity | None = None
    is_from_worker: bool = False  # or from any rank but the first


def describe_activity(progress: Progress) -> str:
    """What a job is doing in place of training, in words; else an empty string."""
    return {
        "filling": f"filling the cache {progress.share or 0:.0%}",
        "building": "building the model",
        "compiling": "compiling",
        "starting": "starting",
    }.get(progress.activity or "", "")


class JobWarning(Record):
    """Something that the user should know, though the job goes on."""

    type: Literal["job_warning"] = "job_warning"
    job: int
    text: str


class ChildStarted(Record):
    """The fork server has forked the job's process."""

    type: Literal["child_started"] = "child_started"
    pid: int


class ChildExited(Record):
    """The child and everything it started are gone."""

    type: Literal["child_exited"] = "child_exited"
    exit_code: int  # negative for a signal


Report = (
    Progress | JobWarning | Profile | EpochTiming | Throughput | JobTimed | EpochFinished | JobEnded
)
Message = Report | ChildStarted | ChildExited

MESSAGES: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])
