"""Each task's epoch beside the model's step alone, and beside a plain PyTorch loop.

The three are timed in turn, at a usual size and at the fast end of a front, where the loader and
the launching of kernels count most. Without a GPU it runs at toy size, and no target applies.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.gpu.data import write_data
from benchmarks.gpu.plain_loop import PlainLoop
from benchmarks.gpu.result_file import ResultFile
from sweeper.config.options import CacheSettings
from sweeper.data.index import DataRequest
from sweeper.system.cores import usable_cores
from sweeper.system.slots import usable_gpus
from sweeper.training.cache_plan import CachePlan
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task
from sweeper.workload.cache import cache_access
from sweeper.workload.loop_runner import default_values

MOST_OVER_STEP, LEAST_FAST_SPEEDUP = 1.05, 2.0
ENDS = {
    "action_recognition": {
        "usual": {"rgb_seq_length": 8, "input_type": "tsm", "input_size": 160, "batch_size": 16},
        "fast": {"rgb_seq_length": 3, "input_size": 112, "batch_size": 64},
    },
    "image_classification": {
        "usual": {"backbone": "resnet50", "input_size": 224, "batch_size": 64},
        "fast": {"input_size": 96, "batch_size": 128},
    },
    "object_detection": {
        "usual": {"input_size": 512, "batch_size": 16, "mosaic_prob": 0.5},
        "fast": {"input_size": 192, "batch_size": 64},
    },
    "segmentation": {
        "usual": {"input_size": 512, "batch_size": 8},
        "fast": {"input_size": 192, "batch_size": 32},
    },
}
SHARED = {"backbone": "resnet18", "pretrained": False, "amp": True, "cache": True}
TOY = {"backbone": "test_resnet", "input_size": 32, "batch_size": 4, "amp": False, "workers": 1}
STEPS, ROUNDS, MOST_WORKERS = 96, 3, 8


def measure(name, end, folder, device):
    is_toy, task = device == "cpu", load_task(name)
    steps, rounds = (2, 1) if is_toy else (STEPS, ROUNDS)
    asked = SHARED | {"workers": min(MOST_WORKERS, len(usable_cores()))} | ENDS[name][end]
    asked |= TOY if is_toy else {"channels_last": True}
    data = task.read_data(DataRequest(folder))
    knobs = default_values(task, data) | {"clips_per_video": 1} | asked
    knobs = task.canonicalise(data, knobs)

    room = CacheSettings(folder=folder.with_name(f"{name}-{end}-cache"))
    plan = CachePlan(task, data, knobs, cache_access(room, folder), len(usable_cores()))
    fill_s = _seconds(lambda: plan.fill(lambda *_: None), device)
    # Files recur, so that an epoch is long enough to time and its first batch counts little.
    items = itertools.islice(itertools.cycle(data.train), steps * knobs["batch_size"])
    data = replace(data, train=list(items))

    trainer = Trainer(
        task, data, knobs, epochs=rounds + 1, seed=0, device=device, reader=plan.reader()
    )
    batch = trainer.transfer(trainer.train_loader.one_sample(0).resized(knobs["batch_size"]))
    curve = []

    def steps_alone():
        trainer.model.train()
        for _ in range(steps):
            trainer.train_on(trainer.augmented(batch))

    contenders = {
        "sweeper": lambda: curve.append(trainer.run_epoch(len(curve) + 1, validates=False)),
        "plain": PlainLoop(task, data, knobs, device).run_epoch,
        "step_alone": steps_alone,
    }
    times_s = {who: [] for who in contenders}
    for _, (who, run) in itertools.product(range(rounds + 1), contenders.items()):
        times_s[who].append(_seconds(run, device))
    trainer.train_loader.close()
    ours_s, plain_s, step_s = (statistics.median(found[1:]) for found in times_s.values())
    misses = ours_s / step_s > MOST_OVER_STEP
    misses |= end == "fast" and plain_s / ours_s < LEAST_FAST_SPEEDUP
    return {
        "knobs": asked,
        "samples": len(data.train),
        "cache_fill_s": fill_s,
        "epochs_s": times_s,  # the first of each is its warm-up
        "cache_miss_share": curve[-1].split.load.miss_share,
        "data_wait_share": curve[-1].data_wait_s / curve[-1].train_time_s,
        "over_step_alone": ours_s / step_s,
        "speedup_on_plain": plain_s / ours_s,
        "meets_targets": None if is_toy else not misses,
    }


def _seconds(run, device):
    started = time.perf_counter()
    run()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def _line(found):
    if "error" in found:
        return found["error"]
    verdict = {True: "meets the targets", False: "misses a target", None: "toy size, no target"}
    return (
        f"{found['over_step_alone']:.2f}× the step alone, {found['speedup_on_plain']:.2f}× "
        f"as fast as a plain loop: {verdict[found['meets_targets']]}"
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--task", choices=ENDS, action="append", help="only this one")
    parser.add_argument("--out", type=Path, default=Path("results/gpu-benchmark.json"))
    options = parser.parse_args(arguments)
    gpus = usable_gpus()[:1]
    torch.set_num_threads(1)
    results, has_failed = ResultFile(options.out, gpus), False
    results.add("targets", {"over_step_alone": MOST_OVER_STEP, "fast_speedup": LEAST_FAST_SPEEDUP})
    print(
        f"On {gpus[0].name if gpus else 'the CPU'}. Targets: at most {MOST_OVER_STEP}× the step "
        f"alone, and at the fast end {LEAST_FAST_SPEEDUP:g}× as fast as a plain loop."
    )
    for name in options.task or ENDS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = write_data(name, Path(scratch, name), is_toy=not gpus)
            for end in ENDS[name]:
                try:
                    found = measure(name, end, folder, "cuda" if gpus else "cpu")
                except Exception as error:  # a small card may fit the other sizes
                    traceback.print_exc()
                    found = {"error": f"{type(error).__name__}: {error}"[:300]}
                results.add(f"{name}, {end}", found)
                print(f"{name}, {end}: {_line(found)}", flush=True)
                has_failed |= "error" in found or found["meets_targets"] is False
    print(f"Wrote {options.out}")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
