"""The data of a sweep on one machine, as its jobs need it."""

from dataclasses import dataclass
from pathlib import Path

from sweeper.config.knobs import KnobValues
from sweeper.config.loading import CacheAccess
from sweeper.config.plan import Portions
from sweeper.config.spec import SweepSpec
from sweeper.system.slots import ram_share_bytes
from sweeper.workload.cache import cache_access
from sweeper.workload.runner import JobData, Runner


@dataclass(frozen=True)
class NodePaths:
    """Where things are on one machine, for the driver to put into that machine's jobs."""

    task: str
    data: JobData
    cache: CacheAccess
    scratch: Path
    ram_bytes: int  # for all of the machine's jobs together


class NodeData:
    """One machine's own reading of the data. Its cache goes by the times of its own files."""

    def __init__(self, spec: SweepSpec, runner: Runner, scratch: Path) -> None:
        self._runner, self._seed = runner, spec.seed
        cache = cache_access(spec.cache, spec.data.path, spec.decoded_sizes)
        data = runner.whole_data(spec.data.path, scratch)
        self.paths = NodePaths(spec.task, data, cache, scratch, ram_share_bytes(slots=1))

    def ready_cache(self, configurations: list[KnobValues], cores: int) -> str | None:
        return self._runner.ready_cache(configurations, self.paths.cache, cores)

    def save_part(self, portions: Portions) -> JobData:
        return self._runner.part_of_data(self.paths.data, portions, self._seed, self.paths.scratch)
