"""A real training that takes milliseconds, and can be told to fail in real ways."""

import ctypes
import json
import os
import signal
import time
from pathlib import Path

import numpy as np

from sweeper.config.knobs import Knob
from sweeper.data.index import DataIndex, Item
from sweeper.training.task import ClassificationTask

FAULTS = (
    *("none", "hog", "worker_hog", "hang", "worker_hang", "nan", "raise", "worker_raise"),
    *("segfault", "gpu_oom", "killed", "killed_once", "worker_killed", "actor_killed_once"),
)
CLASSES = 3


class ToyTask(ClassificationTask):
    knobs = (
        Knob("width", 8, "Hidden units", minimum=1, cost="grows"),
        Knob("sample_ms", 0.0, "Time to load a sample", minimum=0),
        Knob("ballast_mb", 0, "Memory that the model holds", minimum=0, cost="grows"),
        Knob("worker_mb", 0, "Memory that each worker holds", minimum=0, cost="grows"),
        Knob("sample_kb", 0, "Padding of each sample", minimum=0, cost="grows"),
        Knob("fault", "none", "What goes wrong in the second epoch", choices=FAULTS),
        Knob("fault_rank", -1, "The only rank that it goes wrong on, if any"),
        Knob("dropout", 0.1, "Of the hidden units", cost="none"),
    )

    def write_demo_data(self, folder):
        (folder / "labels.txt").write_text(" ".join(str(index % CLASSES) for index in range(96)))

    def read_data(self, request):
        labels = (request.path / "labels.txt").read_text().split()
        items = [Item(f"item{index}", label, "") for index, label in enumerate(labels)]
        return DataIndex("labels", items[:64], items[64:])

    def samples(self, data, knobs, split, reader):
        return Blobs(data.items(split), knobs)

    def build_model(self, data, knobs, weights):
        import torch
        from torch import nn

        if witness := os.environ.get("TOY_WITNESS"):
            facts = [os.environ["CUDA_VISIBLE_DEVICES"], sorted(os.sched_getaffinity(0))]
            with Path(witness).open("a") as file:
                print(json.dumps([knobs["width"], *facts]), file=file)
        width = knobs["width"]
        model = nn.Sequential(
            nn.Linear(CLASSES, width),
            nn.ReLU(),
            nn.Dropout(knobs["dropout"]),
            nn.Linear(width, CLASSES),
        )
        model.ballast = np.ones(knobs["ballast_mb"] * 2**20, np.uint8)
        has_validated = False
        is_spared = knobs["fault_rank"] >= 0 and torch.distributed.get_rank() != knobs["fault_rank"]

        def misbehave(module, inputs):
            nonlocal has_validated
            has_validated |= not module.training
            batch = inputs[0][:, :CLASSES]
            if is_spared:
                return batch
            if has_validated and module.training and not knobs["fault"].startswith("worker_"):
                return batch * torch.nan if knobs["fault"] == "nan" else fail(knobs["fault"], batch)
            return batch

        model.register_forward_pre_hook(misbehave)
        return model


class Blobs:
    def __init__(self, items, knobs):
        self.items, self.knobs = items, knobs
        self.maker, self.held = os.getpid(), None

    def __len__(self):
        return len(self.items)

    def load(self, index, rng):
        if self.knobs["worker_mb"] and self.held is None and os.getpid() != self.maker:
            self.held = np.ones(self.knobs["worker_mb"] * 2**20, np.uint8)
            time.sleep(1)  # long enough to be seen
        time.sleep(self.knobs["sample_ms"] / 1000)
        if self.knobs["fault"].startswith("worker_") and index == 40:
            fail(self.knobs["fault"].removeprefix("worker_"), None)
        label = int(self.items[index].label)
        features = np.ones(CLASSES + self.knobs["sample_kb"] * 256, np.float32)
        features[:CLASSES] = 2 * np.eye(CLASSES)[label] + rng.normal(0, 0.7, CLASSES)
        return features, label


def fail(fault, batch):
    if fault.endswith("_once"):
        marker = Path(os.environ["TMPDIR"]) / fault
        if marker.exists():
            return batch
        marker.touch()
    if fault == "hog":
        held = []
        for _ in range(200):  # bounded, in case nothing stops it
            held.append(np.ones(20 * 2**20, np.uint8))
            time.sleep(0.02)
    elif fault == "hang":
        ctypes.PyDLL(None).sleep(600)  # in C, holding the GIL
    elif fault == "raise":
        raise ValueError("the toy <b>broke</b>\nand said more")
    elif fault == "segfault":
        ctypes.string_at(0)
    elif fault == "gpu_oom":
        import torch

        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has")
    elif fault in ("killed", "killed_once"):
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "actor_killed_once":
        import psutil

        psutil.Process().parent().parent().kill()  # the fork server's parent
        time.sleep(600)
    return batch
