"""What jobs need of the machine that they run on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeper.config.knobs import KnobValues
from sweeper.config.loading import CacheAccess
from sweeper.config.plan import Portions
from sweeper.config.spec import SweepSpec
from sweeper.data.index import DataIndex
from sweeper.training.sweepable import AnySweepable
from sweeper.worker.hardware import ram_share_bytes
from sweeper.workload.cache import cache_access, ready_cache
from sweeper.workload.data import save_for_jobs, save_parts


@dataclass(frozen=True)
class NodePaths:
    """Its paths are those of one machine."""

    task: str
    data: Path | None
    data_index: Path
    cache: CacheAccess
    scratch: Path
    ram_bytes: int  # for all of the machine's jobs together


class NodeData:
    """Each machine reads the data for itself, since its cache goes by its own files' times."""

    def __init__(
        self, spec: SweepSpec, task: AnySweepable, data: DataIndex[Any], scratch: Path
    ) -> None:
        self._task, self._data, self._seed = task, data, spec.seed
        cache = cache_access(spec.cache, spec.data.path)
        self.site = NodePaths(
            spec.task,
            spec.data.path,
            save_for_jobs(data, scratch),
            cache,
            scratch,
            ram_share_bytes(slots=1),
        )

    def ready_cache(self, configurations: list[KnobValues], cores: int) -> str | None:
        return ready_cache(self._task, self._data, configurations, self.site.cache, cores)

    def save_parts(self, portions: Portions) -> tuple[Path, Path]:
        return save_parts(self._data, portions, self._seed, self.site.scratch)
