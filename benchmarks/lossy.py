"""Whether lossy storage changes the score: exact frames against JPEG, and against few frames.

Each storage trains on the same seeds, in one process and one thread, on each `DATA` set of clips.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path

import torch

from sweeper.config.options import CacheSettings
from sweeper.training.cache_plan import CachePlan
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task
from sweeper.workload.cache import cache_access
from sweeper.workload.data import read_data
from sweeper.workload.loop_runner import default_values

EPOCHS, FRAMES = 12, 8
KNOBS = {
    "backbone": "test_resnet",
    "pretrained": False,
    "rgb_seq_length": FRAMES,
    "input_size": 64,
    "subtract_mean_frame": True,  # which leaves little but motion and JPEG's artefacts
    "batch_size": 16,
    "lr": 0.01,
    "cache": True,
}
TOO_FEW = "jpeg, 1 frame kept for each sampled"  # which shows why no sweep chooses it
STORAGES = {
    "exact": {},
    "jpeg": {"cache_format": "jpeg"},
    "jpeg, 2 frames kept for each sampled": {"cache_format": "jpeg", "cache_frames": 2 * FRAMES},
    TOO_FEW: {"cache_format": "jpeg", "cache_frames": FRAMES},
}
STANDARD_ERRORS = 2  # a loss beyond so many is more than the seeds' noise


def trained_score(task, data, knobs, seed, reader):
    trainer = Trainer(task, data, knobs, epochs=EPOCHS, seed=seed, reader=reader)
    for epoch in range(1, EPOCHS + 1):
        for _step in trainer.steps(epoch):
            pass
    return trainer.validate().metric


def measure(path, seeds):
    """A row for each storage, the exact one first."""
    task, exact = load_task("action_recognition"), None
    data = read_data(task, path, 0, lambda *_: None)
    for name, storage in STORAGES.items():
        knobs = task.canonicalise(data, default_values(task, data) | KNOBS | storage)
        with tempfile.TemporaryDirectory() as folder:
            access = cache_access(CacheSettings(folder=Path(folder)), path)
            (plan := CachePlan(task, data, knobs, access, cores=1)).fill(lambda _share: None)
            scores = [
                trained_score(task, data, knobs, seed, plan.reader()) for seed in range(seeds)
            ]
            stored_bytes = plan.forecast().filled_bytes
        exact = exact or scores
        yield {
            "data": str(path),
            "storage": name,
            "stored_bytes": stored_bytes,
            "top1": scores,
            "change": statistics.fmean(scores) - statistics.fmean(exact),
            "standard_error": math.sqrt(sum(map(statistics.variance, (scores, exact))) / seeds),
        }


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lossy", description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA")
    parser.add_argument("--seeds", type=int, default=3)
    arguments, is_worse = parser.parse_args(), False
    torch.set_num_threads(1)
    for path in arguments.data:
        for row in measure(path, arguments.seeds):
            print(json.dumps(row), flush=True)
            is_loss = row["change"] < -STANDARD_ERRORS * row["standard_error"]
            is_worse |= is_loss and row["storage"] != TOO_FEW
    return is_worse


if __name__ == "__main__":
    sys.exit(main())
