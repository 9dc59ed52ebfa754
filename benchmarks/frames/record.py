"""Record how frames, input size, data share and length affect training on real video.

Trains every combination with sweeper's own `Trainer`, in one process and one thread, and appends
one row a run to a CSV file. Run it again to go on after an interruption.
"""

import argparse
import csv
import itertools
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.frames.table import (
    DATA_SHARES,
    EPOCHS,
    FRAMES,
    INPUT_SIZES,
    SEEDS,
    TABLE,
    Run,
    read_runs,
)
from sweeper.config.knobs import KnobValues
from sweeper.config.options import CacheSettings
from sweeper.config.plan import Portions
from sweeper.data.index import DataIndex
from sweeper.data.subset import search_part
from sweeper.training.cache_plan import CachePlan
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task
from sweeper.training.task import AnyTask
from sweeper.workload.cache import cache_access
from sweeper.workload.data import read_data

FIXED_KNOBS: KnobValues = {
    "backbone": "test_resnet",
    "pretrained": False,
    "subtract_mean_frame": True,
    "skip_tail": True,  # as when the table was recorded
    "batch_size": 16,
    "lr": 0.01,
    "cache": True,
}
_SPLIT_SEED = 0


def train(
    task: AnyTask, data: DataIndex[Any], knobs: KnobValues, run: Run, cache: CacheSettings
) -> dict[str, object]:
    """Train one run, validate it once at the end, and return its measurements.

    Times are the process's CPU time, so that other programs on the machine disturb them less.
    """
    part = search_part(data, Portions(train=run.data_share), _SPLIT_SEED)
    cache_plan = CachePlan(task, part, knobs, cache_access(cache, None), cores=1)
    cache_plan.fill(lambda _share: None)
    trainer = Trainer(
        task, part, knobs, epochs=run.epochs, seed=run.seed, reader=cache_plan.reader()
    )
    epoch_times_s = []
    for epoch in range(1, run.epochs + 1):
        started = time.process_time()
        for _step in trainer.steps(epoch):
            pass
        epoch_times_s.append(time.process_time() - started)
    started = time.process_time()
    score = trainer.score(part)
    return {
        "train_items": len(part.train),
        "epoch_cpu_s": round(statistics.median(epoch_times_s), 4),
        "val_cpu_s": round(time.process_time() - started, 4),
        "top1": round(score.metric, 4),
        "hits": "".join(str(round(hit)) for hit in score.groups),
    }


def append_row(table: Path, row: dict[str, object]) -> None:
    with table.open("a", newline="") as file:
        writer = csv.DictWriter(file, list(row), lineterminator="\n")
        if file.tell() == 0:
            writer.writeheader()
        writer.writerow(row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the weizmann folder, with its clips.csv")
    parser.add_argument("--out", type=Path, default=TABLE, help="the CSV file to append to")
    options = parser.parse_args()
    torch.set_num_threads(1)
    task = load_task("action_recognition")
    data = read_data(task, options.data, _SPLIT_SEED, lambda *_progress: None)
    defaults = {name: knob.default for name, knob in task.all_knobs.items()}
    common = defaults | task.defaults_for(data) | FIXED_KNOBS
    done = read_runs(options.out) if options.out.exists() else {}
    # Seeds vary slowest, so that an interrupted recording is a whole table with fewer seeds.
    cells = itertools.product(SEEDS, FRAMES, INPUT_SIZES, DATA_SHARES, EPOCHS)
    with tempfile.TemporaryDirectory() as folder:
        for run in itertools.starmap(Run, cells):
            if run in done:
                continue
            knobs = common | {"rgb_seq_length": run.rgb_seq_length, "input_size": run.input_size}
            row = vars(run) | train(task, data, knobs, run, CacheSettings(folder=Path(folder)))
            append_row(options.out, row)
            print(row, flush=True)


if __name__ == "__main__":
    main()
