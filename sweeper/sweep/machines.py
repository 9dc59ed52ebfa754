"""Where a sweep runs: this machine, or a cluster."""

import os
from abc import ABC, abstractmethod
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.cluster.source import JobSource
from sweeper.config.knobs import KnobValues
from sweeper.config.plan import Portions
from sweeper.config.spec import SweepSpec
from sweeper.state.hardware import Hardware
from sweeper.store.folder import SweepFolder
from sweeper.sweep.node_data import NodeData, NodePaths
from sweeper.system import slots
from sweeper.workload.runner import JobData, Runner


class Machines(ABC):
    """The machines that a sweep runs on. The methods are in the order in which they are called.

    Results are keyed by node name, which is "" for this machine alone.
    """

    address: str | None = None

    @abstractmethod
    def find_hardware(self, gpus: int | None, cpu_slots: int | None, most_ranks: int) -> Hardware:
        """Share out the GPUs and cores as slots."""

    @abstractmethod
    def take_data(self, spec: SweepSpec, runner: Runner) -> dict[str, NodePaths]:
        """Have every node read the data. Refuses unless all have the same."""

    @abstractmethod
    def check_storage(self, folder: Path) -> None:
        """Refuse unless every node can write to a shared folder."""

    @abstractmethod
    def ready_cache(self, configurations: list[KnobValues], cores: int) -> str | None:
        """Clear out stale entries, and say what filling the cache will take."""

    @abstractmethod
    def save_part(self, portions: Portions) -> dict[str, JobData]:
        """Make a subset of the data available to each node's jobs."""

    @abstractmethod
    def run_jobs(self, source: JobSource, hardware: Hardware, folder: SweepFolder) -> None:
        """Run the source's jobs through Ray Tune, until it is over."""


class ThisMachine(Machines):
    """One machine, with a private Ray of its own."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def find_hardware(self, gpus: int | None, cpu_slots: int | None, most_ranks: int) -> Hardware:
        return slots.find_hardware(gpus, cpu_slots, most_ranks)

    def take_data(self, spec: SweepSpec, runner: Runner) -> dict[str, NodePaths]:
        self._node_data = NodeData(spec, runner, self._scratch)
        return {"": self._node_data.paths}

    def check_storage(self, folder: Path) -> None:
        return

    def ready_cache(self, configurations: list[KnobValues], cores: int) -> str | None:
        return self._node_data.ready_cache(configurations, cores)

    def save_part(self, portions: Portions) -> dict[str, JobData]:
        return {"": self._node_data.save_part(portions)}

    def run_jobs(self, source: JobSource, hardware: Hardware, folder: SweepFolder) -> None:
        from sweeper.cluster.local import local_ray

        with local_ray(hardware, self._scratch, folder.logs / "ray.log"):
            from sweeper.cluster.tuner import run_jobs  # Ray reads its settings on import

            run_jobs(source, hardware, self._scratch)


def checked_storage(storage: Path | None, address: str | None) -> Path | None:
    """`--storage` as an absolute path, if it can serve."""
    if storage is None:
        return None
    if address in (None, "local"):
        raise BadInputError("--storage is for a cluster. Add --address, or use --out.")
    if not storage.is_dir() or not os.access(storage, os.W_OK):
        raise BadInputError(f"--storage {storage} is not a folder that you can write to.")
    return storage.absolute()
