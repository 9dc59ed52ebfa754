"""What jobs need of the machine that they run on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeper.core.knobs import KnobValues
from sweeper.core.loading import CacheAccess
from sweeper.core.plan import Portions
from sweeper.core.spec import SweepSpec
from sweeper.data.index import DataIndex
from sweeper.sweep.cache import cache_access, ready_cache
from sweeper.sweep.data import save_for_jobs, save_parts
from sweeper.training.sweepable import AnySweepable
from sweeper.trial.hardware import ram_share_bytes


@dataclass(frozen=True)
class Site:
    """Its paths are those of one machine."""

    task: str
    data: Path | None
    data_index: Path
    cache: CacheAccess
    scratch: Path
    ram_bytes: int  # for all of the machine's jobs together


class Stock:
    """Each machine reads the data for itself, since its cache goes by its own files' times."""

    def __init__(
        self, spec: SweepSpec, task: AnySweepable, data: DataIndex[Any], scratch: Path
    ) -> None:
        self._task, self._data, self._seed = task, data, spec.seed
        cache = cache_access(spec.cache, spec.data.path)
        self.site = Site(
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
