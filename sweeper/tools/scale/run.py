"""Timing one configuration at several numbers of ranks."""

import time
from pathlib import Path

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.files import write_file
from sweeper.base.record import updated
from sweeper.base.text import counted
from sweeper.base.units import format_bytes
from sweeper.config.knobs import format_knobs
from sweeper.config.ranks import RANKS_KNOB
from sweeper.standalone.hardware import slots_for
from sweeper.standalone.lone_jobs import LoneJobs, completed, lone_jobs
from sweeper.standalone.task_check import refuse_if_broken
from sweeper.state.hardware import Hardware
from sweeper.state.profile import Throughput
from sweeper.store.folder import DEFAULT_PARENT
from sweeper.system import slots
from sweeper.system.cores import crowding_warning, others_cores
from sweeper.tools.scale.analysis import (
    RamGrowth,
    Scaling,
    ScalingLimit,
    ScalingRun,
    UntimedCount,
    ram_growth,
    scaling_rows,
)
from sweeper.workload.loading import read_workload
from sweeper.workload.observer import Observer
from sweeper.workload.request import ScaleRequest

_BUDGET_A_COUNT_S = 60.0
_ROUNDS = 3  # in turns, so that a drift of the machine hits every count alike
_MEASURE_SHARE = 0.4  # of a job; the rest is warm-up, validation and the exchange alone
_LIMITS: dict[str, ScalingLimit] = {"host_oom": "host_ram", "gpu_oom": "gpu_memory"}


def time_scaling(request: ScaleRequest, observer: Observer) -> Scaling:
    """Time every count of ranks at least once. The budget starts once the data is read."""
    found = slots.find_hardware(request.workload.gpus, most_ranks=max(request.ranks, default=1))
    counts = tuple(sorted(set(request.ranks))) or _doublings(found)
    slots.refuse_too_many_ranks(counts[-1], found, f"--ranks {counts[-1]}")
    if request.workload.prices:
        request.workload.prices.refuse_gaps(counts)
    workload = read_workload(request.workload, observer, found=found)
    runner, limits = workload.runner, workload.limits
    hardware = slots_for(counts[-1], found, request.cores or workload.config.cores, observer)
    widest = updated(workload.config, knobs=workload.config.knobs | {RANKS_KNOB: counts[-1]})
    config = completed(runner, widest, hardware, observer)
    knobs = {name: it for name, it in config.knobs.items() if name != RANKS_KNOB}
    notes = *runner.check_limits(limits, hardware), *runner.check_ranks(hardware)
    for note in (*runner.summary.problems, *notes):
        observer.note(note)
    if len({gpu.name for gpu in hardware.gpus}) > 1:
        observer.note("The GPUs differ, and the slowest sets the pace. See CUDA_VISIBLE_DEVICES.")
    cores = {core for slot in hardware.slots for core in slot}
    if crowded := crowding_warning(others_cores(cores), len(cores)):
        observer.note(f"Warning: {crowded}")
    observer.note(f"Each rank gets {hardware.slot_description}: {format_knobs(knobs)}")

    budget_s = request.budget_s or _BUDGET_A_COUNT_S * len(counts)
    timed = updated(config, knobs=runner.for_timing(config.knobs, hardware.device))
    measure_s = _MEASURE_SHARE * budget_s / len(counts) / _ROUNDS
    with (
        runner.guarding_files(observer),
        lone_jobs(runner, timed, hardware, limits, observer, measure_s) as jobs,
    ):
        series = _Series(jobs, hardware, observer)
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
        prices=request.workload.prices,
        knobs=knobs,
        hardware=hardware.slot_description,
        is_demo=config.is_demo,
    )


def plot_path(output: Path | None) -> Path:
    """Where the plot will go. Checked before anything is timed."""
    if output is None:
        return DEFAULT_PARENT / f"scale-{time.strftime('%Y%m%d-%H%M%S')}.png"
    if output.suffix.lower() != ".png" or output.is_dir() or not output.absolute().parent.is_dir():
        raise BadInputError(f"-o {output}: name a .png file in a folder that exists.")
    return output


def save_plot(scaling: Scaling, path: Path, observer: Observer) -> Path | None:
    """Draw the plot, and return its path unless it could not be written."""
    from sweeper.tools.scale.plot import draw_scaling

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, draw_scaling(scaling))
    except OSError as error:  # the figures must not be lost for that
        observer.note(f"The plot cannot be written to {path}: {error.strerror}.")
        return None
    return path


class _Series:
    """The timings at each number of ranks, taken in turn."""

    def __init__(self, jobs: LoneJobs, hardware: Hardware, observer: Observer) -> None:
        self._jobs, self._job, self._hardware, self._observer = jobs, jobs.job, hardware, observer
        self.runs: dict[int, list[ScalingRun]] = {}
        self.untimed: list[UntimedCount] = []
        self.ram_limit_bytes = self._job.limits.max_ram_bytes or self._job.ram_share_bytes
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
        self.untimed.append(UntimedCount(ranks, "host_ram", cause))
        return False

    def _time(self, ranks: int) -> float:
        """The seconds that it took."""
        knobs = self._job.knobs | {RANKS_KNOB: ranks}
        what = f"Timing {self._named(ranks)}{' again' if ranks in self.runs else ''}"
        result = self._jobs.measure("throughput", knobs, what, on=self._hardware.first(ranks))
        self._shared_bytes = self._shared_bytes or self._jobs.idle_bytes()
        if throughput := result.measured(Throughput):
            usage = result.ended.usage
            run = ScalingRun(throughput, usage.peak_ram_bytes, usage.peak_vram_bytes)
            self.runs.setdefault(ranks, []).append(run)
        elif not self.runs:
            told = f"({result.failure}).{self._jobs.last_lines()}"
            refuse_if_broken(self._jobs, knobs, result)
            raise SweeperError(f"the training cannot be timed on {self._named(ranks)} {told}")
        elif ranks not in self.runs:
            limit = _LIMITS.get(result.ended.outcome, "unknown")
            self.untimed.append(UntimedCount(ranks, limit, f"they ended as {result.failure}"))
        return result.ended.busy_s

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
