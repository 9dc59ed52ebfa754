"""A job that has the machine to itself, outside any sweep."""

from pathlib import Path
from typing import Any

from sweeper.core.config import Config
from sweeper.core.hardware import Hardware
from sweeper.core.loading import CacheAccess
from sweeper.core.spec import Limits
from sweeper.data.index import DataIndex
from sweeper.sweep.data import save_for_jobs
from sweeper.trial.hardware import ram_share_bytes
from sweeper.trial.job import CommandRun, Job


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
