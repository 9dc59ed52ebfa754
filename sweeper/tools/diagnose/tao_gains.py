"""What a spec cannot express and would still help: a resized copy, and our trainer's cache."""

import random
import time
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from sweeper.base.text import counted
from sweeper.base.units import format_duration
from sweeper.config.config_file import Config
from sweeper.config.knobs import KnobValues
from sweeper.data.index import DataIndex
from sweeper.data.media.frames import FrameFolder, open_frame_folder
from sweeper.data.media.image_file import ImageFile
from sweeper.data.media.source import Source
from sweeper.data.media.video_index import open_video
from sweeper.data.resize.shrink import shrunk_size
from sweeper.data.resize.tree_copy import Shrink
from sweeper.standalone.lone_jobs import lone_jobs
from sweeper.state.hardware import Hardware
from sweeper.state.profile import EpochTiming
from sweeper.tools.diagnose.remedies import LEAST_NOISE
from sweeper.training.task import AnyTask
from sweeper.workload.data import save_for_jobs
from sweeper.workload.loading import Workload, side_for
from sweeper.workload.observer import Observer

_LONGEST_S = 600.0
_MEASURE_S = 4.0
_LONGEST_COPY_S = 15.0
_MOST_COPIED = 64  # items; the timed epoch goes round them
_OUR_TRAINER: KnobValues = {"cache": True, "persistent_workers": True}


def note_gains(workload: Workload, config: Config, hardware: Hardware, observer: Observer) -> float:
    """With `--spec`, time and report both. Returns the seconds that this adds to the budget."""
    if workload.tao_spec is None:
        return 0.0
    started = time.monotonic()
    observer.note(_gains(workload, config, hardware, observer))
    observer.note("`sweeper tao apply --set` writes a remedy into the spec, if TAO has it.")
    return time.monotonic() - started


def _gains(workload: Workload, config: Config, hardware: Hardware, observer: Observer) -> str:
    runner, task, data = workload.runner, workload.task, workload.data
    deadline, knobs = time.monotonic() + _LONGEST_S, config.knobs | {"cache": False}
    with lone_jobs(runner, config, hardware, workload.limits, observer, _MEASURE_S) as jobs:

        def timed(what: str, change: KnobValues) -> EpochTiming | str:
            changed = runner.for_timing(knobs | change, hardware.device)
            result = jobs.measure("pace", changed, f"Timing {what}", deadline)
            return result.measured(EpochTiming) or f"not timed ({result.failure})"

        if isinstance(present := timed("the spec's configuration", {}), str):
            return f"What `sweeper prepare` or our own trainer would gain is {present}."
        cached = timed("it with our cache", _OUR_TRAINER)
        side, scratch = side_for(task, data, knobs), jobs.job.scratch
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
            field.name: _resized(source, shrink, side, folder / f"{len(copies)}-{field.name}")
            for field in fields(item)
            if isinstance(source := getattr(item, field.name), Source)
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
    files = source.files(range(source.frames))  # none for a mask that is drawn
    if not files or not all(shrink(it, folder / it.name) for it in files):
        return source
    if isinstance(source, FrameFolder):
        return open_frame_folder(folder)
    path = folder / source.path.name
    if isinstance(source, ImageFile):
        return replace(source, path=path, size=size, file_bytes=path.stat().st_size)
    return open_video(path)[0].part(0, source.frames)
