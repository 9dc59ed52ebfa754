"""sweeper's loader beside a per-frame PIL loader with the same workers, on 32 frames at 224²."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.commands import answer
from benchmarks.pil_loader import pil_loader
from sweeper.config.options import CacheSettings
from sweeper.data.index import DataRequest
from sweeper.system.cores import usable_cores
from sweeper.training.cache_plan import CachePlan
from sweeper.training.loop import Trainer
from sweeper.training.profiling.timing import probe
from sweeper.training.registry import load_task
from sweeper.workload.cache import cache_access
from sweeper.workload.loop_runner import default_values
from tests.support.commands import STAGED
from tests.support.frame_sets import write_frame_set

SIZES = {"1080p": (1920, 1080), "240p": (320, 240)}
VIDEOS, FRAMES = 32, 40
WORKERS = min(len(usable_cores()), 4)
KNOBS = {"rgb_seq_length": 32, "input_size": 224, "batch_size": 4, "workers": WORKERS}
LONG_EPOCH = {"clips_per_video": 8}  # for what would otherwise be over too soon to time
PIL_OVER_FLOOR = 6  # sets the stand-in's step
PROBE_S = 10
TARGETS = {"speedup_1080p": 200, "speedup_240p": 20, "pil_epoch_over_floor": 5}
EPOCH_TARGET = 1.1


class Setup:
    def __init__(self, root):
        self.root, self.task = root, load_task(STAGED)
        self.data = self.task.read_data(DataRequest(root))

    def cache_plan(self, cache_name, max_bytes=None):
        settings = CacheSettings(folder=self.root.parent / cache_name, max_bytes=max_bytes)
        knobs = self.knobs({"cache": True})
        return CachePlan(self.task, self.data, knobs, cache_access(settings, self.root), WORKERS)

    def trainer(self, reader=None, **changes):
        return Trainer(self.task, self.data, self.knobs(changes), epochs=9, seed=0, reader=reader)

    def knobs(self, changes):
        return default_values(self.task, self.data) | KNOBS | changes


def ignore(_):
    pass


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def clip_s(batches_of, clips, epochs=1, step_s=0.0):
    def epoch(number):
        for _ in batches_of(number):
            time.sleep(step_s)

    return statistics.median(seconds(lambda: epoch(it)) for it in range(epochs)) / clips  # noqa: B023


def pil_clip_s(root, epochs=1, step_s=0.0):
    return clip_s(lambda _: pil_loader(root, KNOBS), VIDEOS, epochs, step_s)


def our_clip_s(trainer, epochs):
    return clip_s(trainer.train_loader.batches, trainer.train_loader.sample_count, epochs)


def steady_epoch_s(trainer):
    return statistics.median([trainer.run_epoch(it).train_time_s for it in range(1, 5)][1:])


def compare_loaders(setup, epochs):
    cache_plan = setup.cache_plan("cache")
    forecast_s, fill_s = cache_plan.forecast().fill_s, cache_plan.fill(ignore)
    pil_s = pil_clip_s(setup.root, epochs)
    cached_s = our_clip_s(setup.trainer(cache_plan.reader(), **LONG_EPOCH), epochs=5)
    return {
        "pil_clip_s": pil_s,
        "cached_clip_s": cached_s,
        "speedup": pil_s / cached_s,
        "uncached_speedup": pil_s / our_clip_s(setup.trainer(), epochs),
        "fill_s": fill_s,
        "fill_forecast_s": forecast_s,
        "fill_in_pil_epochs": fill_s / (pil_s * VIDEOS),
    }


def compare_epochs(setup, pil_s):
    """On the small frames, where the PIL loader is quickest and so the step is shortest."""
    step_ms = 1000 * pil_s / PIL_OVER_FLOOR
    trainer = setup.trainer(setup.cache_plan("cache").reader(), step_ms=step_ms, **LONG_EPOCH)
    batch, steps = (
        trainer.train_loader.one_sample(0).resized(KNOBS["batch_size"]),
        len(trainer.train_loader),
    )
    trainer.train_on(batch)
    floor_s = seconds(lambda: [trainer.train_on(batch) for _ in range(steps)])
    fed_by_pil_s = (
        pil_clip_s(setup.root, step_s=floor_s / steps) * trainer.train_loader.sample_count
    )

    third = setup.cache_plan("small cache", setup.cache_plan("cache").forecast().needed_bytes // 3)
    knobs = {"step_ms": step_ms, **LONG_EPOCH}
    estimate_s = probe(
        setup.trainer(third.probe_reader(ignore, setup.root.parent)[0], **knobs), 0, PROBE_S
    ).epoch_time_s
    third.fill(ignore)
    return {
        "epoch_over_floor": steady_epoch_s(trainer) / floor_s,
        "pil_epoch_over_floor": fed_by_pil_s / floor_s,
        "third_cached_estimate_error": estimate_s
        / steady_epoch_s(setup.trainer(third.reader(), **knobs))
        - 1,
    }


def measure(folder):
    figures, setups = {"workers": WORKERS}, {}
    for name, size in SIZES.items():
        setups[name] = Setup(
            write_frame_set(folder / name, size, train=VIDEOS, val=2, frames=FRAMES)
        )
        found = compare_loaders(setups[name], epochs=3 if name == "240p" else 1)
        figures |= {f"{key}_{name}": it for key, it in found.items()}
    figures |= compare_epochs(setups["240p"], figures["pil_clip_s_240p"])
    answer(
        "prepare", "action_recognition", "--data", folder / "1080p", "--out", folder / "prepared"
    )
    figures["prepared_pil_speedup_1080p"] = figures["pil_clip_s_1080p"] / pil_clip_s(
        folder / "prepared", 3
    )
    return figures


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.frame_loader", description=__doc__)
    parser.add_argument("--json", action="store_true")
    as_json = parser.parse_args().json
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(Path(folder))
    lines = (f"{name:32}{value:10.4g}" for name, value in figures.items())
    print(json.dumps(figures, indent=2) if as_json else "\n".join(lines))
    is_short = any(figures[name] < least for name, least in TARGETS.items())
    return is_short or figures["epoch_over_floor"] > EPOCH_TARGET


if __name__ == "__main__":
    sys.exit(main())
