"""A job that has the machine to itself, outside any sweep: its hardware and its knobs."""

from pathlib import Path
from typing import Any

from sweeper.base.record import updated
from sweeper.config.config_file import Config
from sweeper.config.loading import CacheAccess
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.spec import Limits
from sweeper.data.index import DataIndex
from sweeper.script.task import find_programs
from sweeper.state.hardware import Hardware
from sweeper.system.cores import share_out, usable_cores
from sweeper.training.sweepable import AnySweepable
from sweeper.worker.hardware import find_hardware, ram_share_bytes, refuse_too_many_ranks
from sweeper.worker.job import CommandRun, Job
from sweeper.workload.data import save_for_jobs
from sweeper.workload.observer import Observer
from sweeper.workload.space import Canonicaliser, default_values


def lone_job(
    config: Config,
    data: DataIndex[Any],
    hardware: Hardware,
    cache: CacheAccess,
    limits: Limits,
    scratch: Path,
) -> Job:
    """A training that keeps nothing, for the caller to adapt."""
    data_dir = config.data and config.data.absolute()
    return Job(
        id=0,
        kind="train",
        task=config.task,
        run=CommandRun(command=config.command, data_dir=data_dir) if config.command else None,
        data_index=save_for_jobs(data, scratch),
        cache=cache,
        knobs=config.knobs,
        epochs=config.epochs,
        seed=config.seed,
        checkpoint=scratch / "checkpoint.pt",
        device=hardware.device,
        device_name=hardware.device_name,
        cores=hardware.slots[0],
        threads=len(hardware.slots[0]),
        limits=limits,
        ram_share_bytes=ram_share_bytes(slots=1),
        log=scratch / "job.log",
        scratch=scratch,
    ).within(hardware)


def hardware_for(ranks: int, gpus: int | None, config: Config, observer: Observer) -> Hardware:
    found = find_hardware(gpus, most_ranks=ranks)
    refuse_too_many_ranks(ranks, found, f"{RANKS_KNOB}={ranks}")
    return slots_for(ranks, found, config.cores, observer)


def slots_for(ranks: int, found: Hardware, cores: int | None, observer: Observer) -> Hardware:
    """A slot for each rank, with so many `cores` or else a share of all."""
    slots = share_out(usable_cores(), ranks)
    if cores and cores > len(slots[0]):
        each = f" for each of {ranks} ranks" * (ranks > 1)
        observer.note(f"The config asks for {cores} cores; there are {len(slots[0])} here{each}.")
    return updated(found.first(ranks), slots=tuple(it[:cores] for it in slots))


def completed(
    task: AnySweepable, config: Config, data: DataIndex[Any], hardware: Hardware, observer: Observer
) -> Config:
    """The config with every knob, as it will be trained here."""
    knobs = default_values(task, data) | config.knobs
    if config.command:
        find_programs(config.command)
        return updated(config, knobs=knobs)
    for name, value in knobs.items():
        task.check_value(name, value)
    settled = Canonicaliser(task, data, hardware.device).canonicalise(knobs)
    if knobs["amp"] and not settled["amp"]:
        observer.note("This CPU has no native bf16, so training runs with amp=false.")
    if knobs["cache"] and not settled["cache"]:
        observer.note("This task reads its files itself, so it runs with cache=false.")
    return updated(config, knobs=settled)
