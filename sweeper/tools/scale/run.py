"""Timing one configuration at several numbers of ranks."""

import time
from contextlib import closing
from pathlib import Path

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.files import scratch_folder, write_file
from sweeper.base.record import updated
from sweeper.base.text import counted
from sweeper.base.units import format_bytes
from sweeper.config.config_file import Config
from sweeper.config.knobs import format_knobs
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.spec import Limits
from sweeper.script.task import check_limits
from sweeper.standalone.lone_job import completed, lone_job, slots_for
from sweeper.standalone.prober import Prober
from sweeper.standalone.task_check import refuse_if_broken
from sweeper.state.hardware import Hardware
from sweeper.store.folder import DEFAULT_PARENT
from sweeper.system.crowding import crowding, others_cores
from sweeper.tools.scale.analysis import (
    Limit,
    RamGrowth,
    Run,
    Scaling,
    Untimed,
    ram_growth,
    scaling_rows,
)
from sweeper.training.sweepable import AnySweepable
from sweeper.worker import hardware as local_hardware
from sweeper.worker.job import Job
from sweeper.workload.cache import cache_access
from sweeper.workload.command_settings import guarding_files
from sweeper.workload.loading import read_any_workload, without_weights
from sweeper.workload.observer import Observer
from sweeper.workload.request import ScaleRequest
from sweeper.workload.space import Canonicaliser

_BUDGET_A_COUNT_S = 60.0
_ROUNDS = 3  # in turns, so that a drift of the machine hits every count alike
_MEASURE_SHARE = 0.4  # of a job; the rest is warm-up, validation and the exchange alone
_LIMITS: dict[str, Limit] = {"host_oom": "host_ram", "gpu_oom": "gpu_memory"}


def time_scaling(request: ScaleRequest, observer: Observer) -> Scaling:
    """The budget starts once the data is read. Every count is timed at least once."""
    found = local_hardware.find_hardware(request.gpus, most_ranks=max(request.ranks, default=1))
    counts = tuple(sorted(set(request.ranks))) or _doublings(found)
    local_hardware.refuse_too_many_ranks(counts[-1], found, f"--ranks {counts[-1]}")
    if request.prices:
        request.prices.refuse_gaps(counts)
    workload = read_any_workload(request.workload, observer)
    task, data = workload.task, workload.data
    hardware = slots_for(counts[-1], found, request.cores or workload.config.cores, observer)
    widest = workload.config.knobs | {RANKS_KNOB: counts[-1]}
    config = updated(workload.config, knobs=widest)
    config = completed(task, config, data, hardware, observer)
    knobs = {name: it for name, it in config.knobs.items() if name != RANKS_KNOB}
    for problem in (*data.problems, *_command_notes(config, workload.limits, hardware)):
        observer.note(problem)
    if len({gpu.name for gpu in hardware.gpus}) > 1:
        observer.note("The GPUs differ, and the slowest sets the pace. See CUDA_VISIBLE_DEVICES.")
    cores = {core for slot in hardware.slots for core in slot}
    if crowded := crowding(others_cores(cores), len(cores)):
        observer.note(f"Warning: {crowded}")
    observer.note(f"Each rank gets {hardware.slot_description}: {format_knobs(knobs)}")

    budget_s = request.budget_s or _BUDGET_A_COUNT_S * len(counts)
    cache = cache_access(config.cache, config.data)
    with scratch_folder() as scratch:
        job = updated(
            lone_job(config, data, hardware, cache, workload.limits, scratch),
            knobs=without_weights(task, Canonicaliser(task, data, hardware.device), config.knobs),
            measure_s=_MEASURE_SHARE * budget_s / len(counts) / _ROUNDS,
        )
        with guarding_files(config.command, observer), closing(Prober(job, observer)) as prober:
            series = _Series(task, prober, job, hardware, observer)
            series.time_all(counts, deadline=time.monotonic() + budget_s)
    place = config.data.name if config.data else "demo data" if config.is_demo else "its own data"
    return Scaling(
        rows=scaling_rows(series.runs),
        noun=hardware.rank_noun,
        title=f"{config.task.rpartition(':')[2]} on {place}\nEach: {hardware.slot_description}",
        untimed=series.untimed,
        ram=series.ram(),
        ram_limit_bytes=series.ram_limit_bytes,
        epochs=request.epochs,
        prices=request.prices,
        knobs=knobs,
        hardware=hardware.slot_description,
        is_demo=config.is_demo,
    )


def plot_path(output: Path | None) -> Path:
    if output is None:
        return DEFAULT_PARENT / f"scale-{time.strftime('%Y%m%d-%H%M%S')}.png"
    if output.suffix.lower() != ".png" or output.is_dir() or not output.absolute().parent.is_dir():
        raise BadInputError(f"-o {output}: name a .png file in a folder that exists.")
    return output


def save_plot(scaling: Scaling, path: Path, observer: Observer) -> Path | None:
    from sweeper.tools.scale.plot import draw_scaling

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, draw_scaling(scaling))
    except OSError as error:  # the figures must not be lost for that
        observer.note(f"The plot cannot be written to {path}: {error.strerror}.")
        return None
    return path


class _Series:
    def __init__(
        self, task: AnySweepable, prober: Prober, job: Job, hardware: Hardware, observer: Observer
    ) -> None:
        self._prober, self._job, self._hardware, self._observer = prober, job, hardware, observer
        self._task = task
        self.runs: dict[int, list[Run]] = {}
        self.untimed: list[Untimed] = []
        self.ram_limit_bytes = job.limits.max_ram_bytes or job.ram_share_bytes
        self._shared_bytes = 0

    def time_all(self, counts: tuple[int, ...], deadline: float) -> None:
        round_s = sum(self._time(ranks) for ranks in counts if self._would_fit(ranks))
        for _ in range(1, _ROUNDS):
            if time.monotonic() + round_s < deadline:
                round_s = sum(map(self._time, list(self.runs)))

    def ram(self) -> RamGrowth | None:
        return ram_growth(scaling_rows(self.runs), self._shared_bytes)

    def _would_fit(self, ranks: int) -> bool:
        if (growth := self.ram()) is None or growth.at(ranks) <= self.ram_limit_bytes:
            return True
        limit = "--max-ram" if self._job.limits.max_ram_bytes else "the safe share of what is free"
        cause = (
            f"they would take about {format_bytes(growth.at(ranks))} of host RAM, over {limit} "
            f"({format_bytes(self.ram_limit_bytes)}); fewer workers or a smaller batch take less"
        )
        self._observer.note(f"Warning: {self._named(ranks)} are left out, as {cause}.")
        self.untimed.append(Untimed(ranks, "host_ram", cause))
        return False

    def _time(self, ranks: int) -> float:
        """The seconds that it took."""
        knobs = self._job.knobs | {RANKS_KNOB: ranks}
        what = f"Timing {self._named(ranks)}{' again' * (ranks in self.runs)}"
        probed = self._prober.run("throughput", knobs, what, on=self._hardware.first(ranks))
        self._shared_bytes = self._shared_bytes or self._prober.idle_bytes()
        if probed.throughput:
            usage = probed.ended.usage
            run = Run(probed.throughput, usage.peak_ram_bytes, usage.peak_vram_bytes)
            self.runs.setdefault(ranks, []).append(run)
        elif not self.runs:
            told = f"({probed.failure}).{self._prober.last_lines()}"
            refuse_if_broken(self._task, knobs, probed, self._prober)
            raise SweeperError(f"the training cannot be timed on {self._named(ranks)} {told}")
        elif ranks not in self.runs:
            limit = _LIMITS.get(probed.ended.outcome, "unknown")
            self.untimed.append(Untimed(ranks, limit, f"they ended as {probed.failure}"))
        return probed.ended.busy_s

    def _named(self, ranks: int) -> str:
        return counted(ranks, self._hardware.rank_noun)


def _doublings(hardware: Hardware) -> tuple[int, ...]:
    most = len(hardware.slots)
    if most == 1:
        raise BadInputError(
            f"there is only one {'GPU' if hardware.gpus else 'core'} to use here, so there is "
            "nothing to compare. Run this where there are several."
        )
    return tuple(sorted({most, *(2**power for power in range(most.bit_length()))}))


def _command_notes(config: Config, limits: Limits, hardware: Hardware) -> list[str]:
    if (command := config.command) is None:
        return []
    notes = check_limits(command, limits, hardware)
    if not command.placeholders & {RANKS_KNOB, "gpu_ids", "gpu_uuids"}:
        if not hardware.gpus or command.is_container:
            raise BadInputError(f"the command must be told its ranks. Put {{{RANKS_KNOB}}} in it.")
        notes.append(f"The command has no {{{RANKS_KNOB}}}, so it must use every GPU that it sees.")
    return notes
