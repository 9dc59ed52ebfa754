"""Measuring by difference, for `sweeper diagnose`: the parts alone, and then together."""

import os
import statistics
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace

import psutil

from sweeper.base.trend import growth_per_step
from sweeper.data.cache.forecast import sample_of
from sweeper.data.cache.probe_reader import ProbeReader
from sweeper.state.profile import (
    EpochTiming,
    Profile,
    RamFacts,
    SourceFacts,
    StageTimes,
    joined_s,
    steady_s,
)
from sweeper.system.memory import anonymous_bytes, held_bytes, peak_above_now_bytes, private_bytes
from sweeper.system.processes import descendants
from sweeper.training.cache_plan import CachePlan
from sweeper.training.loop import Step, Trainer
from sweeper.training.process_group import ALONE
from sweeper.training.profiling.stages import (
    LoaderRun,
    sample_costs,
    step_s,
    time_loader,
    time_training_stages,
    time_validation_stages,
    timed_batch_size,
    worker_bytes,
)
from sweeper.training.profiling.timing import pipeline_of, repeated_passes, validation_s

_COLD_READ_SHARE = 0.2  # of a sample's time: its files were probably not in RAM yet
_RAM_INTERVAL_S = 0.1
_SAMPLES_OVERRUN = 6
_OVERRUN = 3  # how much longer than planned the real pipeline may take to show its steady state


class Profiler:
    """Times one configuration: an epoch in about `measure_s`, or each stage in twice that."""

    def __init__(
        self,
        trainer: Trainer,
        reader: ProbeReader,
        cores: int,
        measure_s: float,
        together: AbstractContextManager[None],
    ) -> None:
        """`together` is entered while the real pipeline trains."""
        self._trainer, self._reader, self._together = trainer, reader, together
        self._cores, self._measure_s = cores, measure_s
        self._workers = int(trainer.knobs["workers"])

    def profile(self, cache_plan: CachePlan) -> Profile:
        """Time the loader, cold and warm, and the model, each alone; and measure RAM."""
        trainer, reader, slice_s = self._trainer, self._reader, self._measure_s / 3
        self._sample, load = sample_costs(trainer.train_loader, slice_s / 2, _SAMPLES_OVERRUN)
        shares = reader.disk_share, reader.cold_share

        def loader(disk_share: float, cold_share: float, pool: int | None = None) -> LoaderRun:
            reader.disk_share, reader.cold_share = disk_share, cold_share
            reader.warm_stand_ins()
            return time_loader(trainer, load, self._cores, slice_s, self._workers, pool)

        cold = loader(1.0, 1.0) if cache_plan.train else None
        warm = steady = loader(0.0, 0.0, cold.samples if cold else None)
        if any(shares):
            steady = loader(*shares)
        elif load.read_s > _COLD_READ_SHARE * load.total_s and not reader.cache:
            (again := trainer.new_loader("train")).keep_to_first(load.samples + 1)
            _, load = sample_costs(again, slice_s / 2, _SAMPLES_OVERRUN)  # now from RAM
        a_worker_bytes = warm.worker_bytes if self._workers else worker_bytes(trainer)

        batch_size = timed_batch_size(trainer, self._sample, slice_s)
        half_peak_bytes = self._peak_after_steps(batch_size // 2)
        train = time_training_stages(
            trainer, self._sample, batch_size, load, steady.pass_s, slice_s
        )
        ram = self._ram_facts(batch_size, half_peak_bytes, a_worker_bytes)
        return Profile(
            train=train,
            val=time_validation_stages(trainer, train, batch_size, slice_s),
            loader_cpu_share=steady.cpu_share,
            warm_loader_s=warm.pass_s,
            cold_loader_s=cold.pass_s if cold else None,
            cold_load=cold.load if cold else None,
            steady_load=steady.load,
            ram=ram,
            source=_source_facts(cache_plan, shares[1]),
        )

    def pace_after(self, profile: Profile) -> EpochTiming:
        """Time an epoch after `profile`: by real steps if time allows, else from its stages."""
        train = profile.train
        needed_s = self._needed_s(train.sample_s, train.floor_s / train.samples)
        if needed_s > _OVERRUN * self._measure_s:
            return self._from_stages(train, profile.val)
        step_s(self._trainer, self._sample, self._trainer.train_loader.batch_size)  # to warm up
        return self._for_real(needed_s, profile.warm_samples)

    def pace(self, warm_samples: int | None) -> EpochTiming:
        """Time an epoch without a profile. `warm_samples` keeps it to files that are in RAM."""
        trainer, measure_s = self._trainer, self._measure_s
        sample, load = sample_costs(trainer.train_loader, measure_s / 16, _SAMPLES_OVERRUN)
        batch_size = timed_batch_size(trainer, sample, measure_s / 3)
        model_s = step_s(trainer, sample, batch_size)
        if trainer.device.type != "cpu":  # where a first step says nothing of the second
            model_s = step_s(trainer, sample, batch_size)
        needed_s = self._needed_s(load.total_s / load.samples, model_s / batch_size)
        if needed_s <= _OVERRUN * measure_s:
            return self._for_real(needed_s, warm_samples)
        alone = time_loader(trainer, load, self._cores, measure_s / 3, self._workers, warm_samples)
        train = time_training_stages(trainer, sample, batch_size, load, alone.pass_s, measure_s / 4)
        val = time_validation_stages(trainer, train, batch_size, measure_s / 4)
        return self._from_stages(train, val)

    def _needed_s(self, sample_s: float, model_s: float) -> float:
        """The time to outlast the loader's queue, given one sample's to load and to train on."""
        loader = self._trainer.train_loader
        steps = min(len(loader), pipeline_of(self._trainer)[1] + max(2, self._workers))
        busy_workers = min(max(1, self._workers), self._cores, steps)
        return steps * loader.batch_size * (model_s + sample_s / busy_workers)

    def _from_stages(self, train: StageTimes, val: StageTimes) -> EpochTiming:
        shared_cores = self._cores if self._trainer.device.type == "cpu" else None
        batch_size = int(self._trainer.knobs["batch_size"])
        epoch_s = joined_s(train, batch_size, self._workers, shared_cores)
        val_s = joined_s(val, batch_size, self._workers, shared_cores)
        return EpochTiming(epoch_time_s=epoch_s, val_time_s=val_s, is_from_parts=True)

    def _for_real(self, needed_s: float, warm_samples: int | None) -> EpochTiming:
        """Time real steps of training and validation, and watch RAM for a leak meanwhile."""
        trainer, loader = self._trainer, self._trainer.train_loader
        if warm_samples:
            loader.keep_to_first(warm_samples)
        held: list[tuple[int, int]] = []  # step, bytes
        count, noted_at = 0, 0.0

        def watched_steps() -> Iterator[Step]:
            nonlocal count, noted_at
            tree = None
            for step in trainer.steps(epoch=1):
                count += 1
                if time.perf_counter() - noted_at > _RAM_INTERVAL_S:
                    tree = tree or [psutil.Process(), *descendants(psutil.Process())]
                    held.append((count, sum(anonymous_bytes(it.pid) for it in tree)))
                    noted_at = time.perf_counter()
                yield step

        with self._together:
            measure_s = max(self._measure_s, needed_s)
            passes_s, _ = repeated_passes(trainer, loader, watched_steps, ALONE, measure_s)
        if count % len(loader):
            loader.close()  # or its workers would still be decoding beside those of validation
        return EpochTiming(
            epoch_time_s=steady_s(passes_s),
            val_time_s=validation_s(trainer, self._measure_s / 4),
            steps=count,
            growth_bytes_per_step=growth_per_step(held),
        )

    def _peak_after_steps(self, batch_size: int) -> int | None:
        if batch_size < 2:  # too few for batch norm
            return None
        for _ in range(2):  # the optimizer's state comes with the first
            step_s(self._trainer, self._sample, batch_size)
        return anonymous_bytes(os.getpid()) + peak_above_now_bytes()

    def _ram_facts(
        self, batch_size: int, half_peak_bytes: int | None, a_worker_bytes: int
    ) -> RamFacts:
        own, sample = os.getpid(), self._sample
        peak_bytes = anonymous_bytes(own) + peak_above_now_bytes()
        growth = (peak_bytes - (half_peak_bytes or peak_bytes)) / (batch_size - batch_size // 2)
        return RamFacts(
            # The parent holds the pages of torch's import, which a plain script would pay for.
            peak_bytes=held_bytes([os.getppid(), own]) + peak_above_now_bytes(),
            batch_size=batch_size,
            step_bytes_per_sample=max(round(growth), sample.size_bytes),
            sample_bytes=sample.size_bytes,
            worker_bytes=a_worker_bytes,
            forked_bytes=private_bytes(own),
            list_bytes=_list_bytes(self._trainer),
        )


def _list_bytes(trainer: Trainer) -> int:
    """What the task's samples hold for all the data, beyond what they hold for one item."""
    sizes, data = [], trainer.data
    for part in (replace(data, train=data.train[:1], val=data.val[:1]), data):
        tracemalloc.start()
        loaders = [trainer.new_loader(split, part) for split in ("train", "val")]
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        del loaders
    return max(0, sizes[1] - sizes[0])


def _source_facts(cache_plan: CachePlan, cold_share: float) -> SourceFacts | None:
    if not (sample := [it for it in sample_of(cache_plan.train) if it.source.channels == 3]):
        return None
    size, decoded_size = statistics.mode((it.source.size, it.size) for it in sample)
    return SourceFacts(
        size=size,
        decoded_size=decoded_size,
        file_bytes=cache_plan.source_bytes,
        cold_share=cold_share,
    )
