"""Where a sweep runs: this machine, or a cluster."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from sweeper.cluster.source import JobSource
from sweeper.config.knobs import KnobValues
from sweeper.config.plan import Portions
from sweeper.config.spec import SweepSpec
from sweeper.data.index import DataIndex
from sweeper.state.hardware import Hardware
from sweeper.store.folder import SweepFolder
from sweeper.sweep.node_data import NodeData, NodePaths
from sweeper.training.sweepable import AnySweepable
from sweeper.worker import hardware as local_hardware


class Machines(ABC):
    """Call these in their order. What is by node is by its name."""

    address: str | None = None

    @abstractmethod
    def find_hardware(
        self, gpus: int | None, cpu_slots: int | None, most_ranks: int
    ) -> Hardware: ...

    @abstractmethod
    def take_data(
        self, spec: SweepSpec, task: AnySweepable, data: DataIndex[Any]
    ) -> dict[str, NodePaths]:
        """Refuses unless every node has it."""

    @abstractmethod
    def check_storage(self, folder: Path) -> None:
        """Refuses unless every node can write there."""

    @abstractmethod
    def ready_cache(self, configurations: list[KnobValues], cores: int) -> str | None: ...

    @abstractmethod
    def save_parts(self, portions: Portions) -> dict[str, tuple[Path, Path]]: ...

    @abstractmethod
    def run_jobs(self, source: JobSource, hardware: Hardware, folder: SweepFolder) -> None: ...


class ThisMachine(Machines):
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def find_hardware(self, gpus: int | None, cpu_slots: int | None, most_ranks: int) -> Hardware:
        return local_hardware.find_hardware(gpus, cpu_slots, most_ranks)

    def take_data(
        self, spec: SweepSpec, task: AnySweepable, data: DataIndex[Any]
    ) -> dict[str, NodePaths]:
        self._node_data = NodeData(spec, task, data, self._scratch)
        return {"": self._node_data.site}

    def check_storage(self, folder: Path) -> None:
        return

    def ready_cache(self, configurations: list[KnobValues], cores: int) -> str | None:
        return self._node_data.ready_cache(configurations, cores)

    def save_parts(self, portions: Portions) -> dict[str, tuple[Path, Path]]:
        return {"": self._node_data.save_parts(portions)}

    def run_jobs(self, source: JobSource, hardware: Hardware, folder: SweepFolder) -> None:
        from sweeper.cluster.local import local_ray

        with local_ray(hardware, self._scratch, folder.logs / "ray.log"):
            from sweeper.cluster.tuner import run_jobs  # Ray reads its settings on import

            run_jobs(source, hardware, self._scratch)
