"""Compare the `input_type` values on real video, at equal frames, size and epochs.

Every knob that is not named here has its default. The score is that after the last epoch.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch

from sweeper.config.options import CacheSettings
from sweeper.training.cache_plan import CachePlan
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task
from sweeper.training.weights import fetch_weights
from sweeper.workload.cache import cache_access
from sweeper.workload.data import read_data
from sweeper.workload.loop_runner import default_values

INPUT_TYPES = ("2d", "tsn", "tsm", "3d_tao")


def train(task, data, knobs, epochs, seed, cache):
    """One run's top-1, and the median CPU seconds of its epochs."""
    cache_plan = CachePlan(task, data, knobs, cache_access(cache, None), cores=1)
    cache_plan.fill(lambda _share: None)
    weights, reader = fetch_weights(task.weights_for(knobs)), cache_plan.reader()
    trainer = Trainer(task, data, knobs, epochs=epochs, seed=seed, weights=weights, reader=reader)
    times_s = []
    for epoch in range(1, epochs + 1):
        started = time.process_time()
        for _step in trainer.steps(epoch):
            pass
        times_s.append(time.process_time() - started)
    return trainer.validate().metric, statistics.median(times_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of videos, such as ucf101_workout5")
    for name, default in (("frames", 4), ("size", 64), ("epochs", 4), ("seeds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    torch.set_num_threads(1)
    task = load_task("action_recognition")
    data = read_data(task, options.data, 0, lambda *_progress: None)
    common = default_values(task, data) | {"cache": True}
    common |= {"rgb_seq_length": options.frames, "input_size": options.size}
    runs = {input_type: [] for input_type in INPUT_TYPES}
    with tempfile.TemporaryDirectory() as folder:
        cache = CacheSettings(folder=Path(folder))
        for seed in range(options.seeds):
            for input_type, results in runs.items():
                knobs = task.canonicalise(data, common | {"input_type": input_type})
                top1, time_s = train(task, data, knobs, options.epochs, seed, cache)
                results.append((top1, time_s))
                print(f"seed {seed}, {input_type}: {top1:.3f}, {time_s:.1f} s", flush=True)
    print("\n| `input_type` | Top-1 by seed | Mean | Against `2d` | CPU time against `2d` |")
    print("|---|---|---|---|---|")
    plain_top1, plain_s = map(statistics.mean, zip(*runs["2d"], strict=True))
    for input_type, results in runs.items():
        top1, time_s = map(statistics.mean, zip(*results, strict=True))
        scores = ", ".join(f"{score:.3f}" for score, _ in results)
        gain = f"{100 * (top1 - plain_top1):+.1f} points"
        print(f"| `{input_type}` | {scores} | {top1:.3f} | {gain} | {time_s / plain_s:.1f}× |")


if __name__ == "__main__":
    main()
