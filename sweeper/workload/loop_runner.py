"""Sweeper's own training loop on a `Task`, as a `Runner`."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from sweeper.config.data_options import OptionValues
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import CacheAccess
from sweeper.config.plan import Portions
from sweeper.config.spec import DataSummary
from sweeper.data.index import DataIndex, Manifest
from sweeper.data.subset import confirming_part, search_part
from sweeper.system.cores import cpu_has_bf16
from sweeper.training.knobs import canonicalise_loop_knobs
from sweeper.training.task import AnyTask
from sweeper.workload.cache import ready_cache
from sweeper.workload.data import part_name, save_for_jobs, summarise
from sweeper.workload.lossy import knobs_by_size
from sweeper.workload.runner import JobData, Runner
from sweeper.workload.weights import Weights, gather_weights


def has_amp(device: str) -> bool:
    """Whether mixed precision is native on this machine's device."""
    return device == "cuda" or cpu_has_bf16()


def default_values(task: AnyTask, data: DataIndex[Any]) -> KnobValues:
    """A task's default for every knob, on this data."""
    return {name: knob.default for name, knob in task.all_knobs.items()} | task.defaults_for(data)


class LoopRunner(Runner):
    """A task and the index of its data."""

    task: AnyTask

    def __init__(
        self,
        task: AnyTask,
        data: DataIndex[Any],
        path: Path | None = None,
        options: OptionValues | None = None,
    ) -> None:
        self.task, self.data, self.reading = task, data, data.reading
        self._path, self._options = path, options

    @cached_property
    def summary(self) -> DataSummary:
        return summarise(self.data, self._path, self._options, self.task.chance(self.data))

    def manifest(self) -> Manifest:
        return self.data.manifest()

    def default_knobs(self) -> KnobValues:
        return default_values(self.task, self.data)

    def canonicalise(
        self, drawn: KnobValues, device: str | None = None, without_weights: Collection[str] = ()
    ) -> KnobValues:
        knobs = self.task.canonicalise(self.data, drawn)
        if device:
            knobs = canonicalise_loop_knobs(knobs, device, has_amp(device), self.task.has_media)
        if without_weights and self.weights_name(knobs) in without_weights:
            return self.canonicalise(drawn | {"pretrained": False}, device, without_weights)
        return knobs

    def for_timing(self, knobs: KnobValues, device: str) -> KnobValues:
        knobs = self.canonicalise(knobs, device)
        return knobs | {"pretrained": False} if self.task.weights_for(knobs) else knobs

    def knob_notes(self, asked: KnobValues, device: str) -> list[str]:
        notes = {
            "amp": "This CPU has no native bf16, so training runs with amp=false.",
            "cache": "This task reads its files itself, so it runs with cache=false.",
        }
        trained = self.canonicalise(asked, device)
        return [note for knob, note in notes.items() if asked[knob] and not trained[knob]]

    def gather_weights(
        self, configurations: Iterable[KnobValues], named: Mapping[str, Path], timeout_s: float
    ) -> Weights:
        return gather_weights(self.task, self.data, configurations, named, timeout_s)

    def weights_name(self, knobs: KnobValues) -> str | None:
        source = self.task.weights_for(knobs)
        return source.backbone if source else None

    def decoded_sizes(self, configurations: Iterable[KnobValues]) -> tuple[tuple[int, int], ...]:
        sizes = knobs_by_size(self.task, self.data, configurations) if self.task.has_media else ()
        return tuple(size for size in sizes if all(size))

    def ready_cache(
        self, configurations: Iterable[KnobValues], access: CacheAccess, cores: int
    ) -> str | None:
        return ready_cache(self.task, self.data, configurations, access, cores)

    def whole_data(self, path: Path | None, scratch: Path) -> JobData:
        return JobData(save_for_jobs(self.data, scratch))

    def part_of_data(self, whole: JobData, portions: Portions, seed: int, scratch: Path) -> JobData:
        data, name = self.data, part_name(portions)
        return JobData(
            save_for_jobs(search_part(data, portions, seed), scratch, f"search-{name}"),
            save_for_jobs(confirming_part(data, portions, seed), scratch, f"confirming-{name}"),
        )

    def share_of(self, portions: Portions, seed: int) -> float:
        return len(search_part(self.data, portions, seed).train) / len(self.data.train)
