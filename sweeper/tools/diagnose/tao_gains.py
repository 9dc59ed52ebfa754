"""What a spec cannot express and would still help: a resized copy, and our trainer's cache."""

import random
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from sweeper.base.files import scratch_folder
from sweeper.base.record import updated
from sweeper.base.text import counted
from sweeper.base.units import format_duration
from sweeper.config.config_file import Config
from sweeper.config.knobs import KnobValues
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.spec import Limits
from sweeper.data.index import DataIndex
from sweeper.data.media.frames import FrameFolder, open_frame_folder
from sweeper.data.media.image_file import ImageFile
from sweeper.data.media.source import Source
from sweeper.data.media.video_index import open_video
from sweeper.data.resize.shrink import shrunk_size
from sweeper.data.resize.tree_copy import Shrink
from sweeper.standalone.lone_job import completed, hardware_for, lone_job
from sweeper.standalone.prober import Prober
from sweeper.state.profile import EpochTiming
from sweeper.tools.diagnose.remedies import LEAST_NOISE
from sweeper.training.task import AnyTask
from sweeper.workload.cache import cache_access
from sweeper.workload.data import save_for_jobs
from sweeper.workload.loading import Workload, side_for, without_weights
from sweeper.workload.observer import Observer
from sweeper.workload.space import Canonicaliser

_LONGEST_S = 600.0
_MEASURE_SHARE, _LONGEST_MEASURE_S = 1 / 15, 4.0
_LONGEST_COPY_S = 15.0
_MOST_COPIED = 64  # items; the timed epoch goes round them
_OUR_TRAINER: KnobValues = {"cache": True, "persistent_workers": True}
_UNMEASURED = "`sweeper diagnose --spec` measures it"


def note_gains(workload: Workload, config: Config, gpus: int | None, observer: Observer) -> float:
    """For a diagnosis. The seconds that it took, which the remedies should not go short of."""
    if workload.tao_spec is None:
        return 0.0
    started, task, data = time.monotonic(), workload.task, workload.data
    observer.note(_gains(task, config, data, workload.limits, gpus, _LONGEST_S, observer))
    observer.note("`sweeper tao apply --set` writes a remedy into the spec, if TAO has it.")
    return time.monotonic() - started


def _gains(
    task: AnyTask,
    config: Config,
    data: DataIndex[Any],
    limits: Limits,
    gpus: int | None,
    allowed_s: float,
    observer: Observer,
) -> str:
    deadline = time.monotonic() + allowed_s
    config = updated(config, knobs=config.knobs | {RANKS_KNOB: 1, "cache": False})
    hardware = hardware_for(1, gpus and 1, config, observer)
    config = completed(task, config, data, hardware, Observer())
    canonicaliser = Canonicaliser(task, data, hardware.device)
    with scratch_folder() as scratch:
        job = lone_job(
            config, data, hardware, cache_access(config.cache, config.data), limits, scratch
        )
        job = updated(job, measure_s=min(_MEASURE_SHARE * allowed_s, _LONGEST_MEASURE_S))
        with closing(Prober(job, observer)) as prober:

            def timed(what: str, change: KnobValues) -> EpochTiming | str:
                knobs = without_weights(task, canonicaliser, config.knobs | change)
                probed = prober.run("pace", knobs, f"Timing {what}", deadline)
                if probed.ended.outcome == "interrupted" and not probed.pace:
                    return f"not timed ({_UNMEASURED})"
                return probed.pace or f"not timed ({probed.failure})"

            if isinstance(present := timed("the spec's configuration", {}), str):
                return f"What `sweeper prepare` or our own trainer would gain is {present}."
            cached = timed("it with our cache", _OUR_TRAINER)
            side = side_for(task, data, config.knobs)
            observer.working("Resizing a sample")
            until = time.monotonic() + min(_LONGEST_COPY_S, (deadline - time.monotonic()) / 3)
            resized: EpochTiming | str = "no gain, as the files are no larger than the input needs"
            sample = ""
            if copy := _resized_sample(task, data, side, scratch / "copy", until):
                save_for_jobs(copy, scratch)  # in place of the index that the job names
                resized = timed("it on a resized sample", {})
                save_for_jobs(data, scratch)
                count = len({it.name for it in copy.train})
                sample = f" to {side} pixels, timed on {counted(count, 'item')} in RAM"
            again = timed("the spec's configuration again", {})  # every ratio rests on it
    times_s = [it.epoch_time_s for it in (present, again) if isinstance(it, EpochTiming)]
    return (
        f"Beyond the spec's settings, as measured on {hardware.slot_description}: the spec's "
        f"configuration takes {format_duration(fmean(times_s))} an epoch. On a copy from "
        f"`sweeper prepare --spec`, which TAO can read too (resized{sample or ' if need be'}): "
        f"{_against(times_s, resized)}. In our own trainer with its cache, which TAO lacks "
        f"(--set cache=true): {_against(times_s, cached)}."
    )


def _against(present_s: list[float], other: EpochTiming | str) -> str:
    if isinstance(other, str):
        return other
    gain = fmean(present_s) / other.epoch_time_s
    noise = max(LEAST_NOISE, max(present_s) / min(present_s))
    verdict = f"{gain:.1f}× as fast" if gain >= noise else "no clear gain"
    return f"{format_duration(other.epoch_time_s)}, {verdict}"


def _resized_sample(
    task: AnyTask, data: DataIndex[Any], side: int, folder: Path, until: float
) -> DataIndex[Any] | None:
    """A data set of the same length, made of a few resized items. None if none gets smaller."""
    chosen = random.Random(0).sample(list(data.train), min(len(data.train), _MOST_COPIED))
    if (shrink := task.shrinker(replace(data, train=chosen, val=()), side)) is None:
        return None
    copies: list[Any] = []
    for item in chosen:
        if copies and time.monotonic() > until:
            break
        sources = {
            it.name: _resized(source, shrink, side, folder / f"{len(copies)}-{it.name}")
            for it in fields(item)
            if isinstance(source := getattr(item, it.name), Source)
        }
        copies.append(replace(item, **sources))
    if copies == chosen[: len(copies)]:
        return None

    def cycled(items: Sequence[Any]) -> list[Any]:
        return [copies[at % len(copies)] for at in range(len(items))]

    return replace(data, train=cycled(data.train), val=cycled(data.val), all_classes=data.classes)


def _resized(source: Source, shrink: Shrink, side: int, folder: Path) -> Source:
    if (size := shrunk_size(source.size, side)) is None:
        return source
    folder.mkdir(parents=True)
    if not all(shrink(it, folder / it.name) for it in source.files(range(source.frames))):
        return source
    if isinstance(source, FrameFolder):
        return open_frame_folder(folder)
    path = folder / source.path.name
    if isinstance(source, ImageFile):
        return replace(source, path=path, size=size, file_bytes=path.stat().st_size)
    return open_video(path)[0].part(0, source.frames)
