"""A GPU that runs behind its host, and a loader's workers, on a clock that only they move.

Only time is simulated: the real trainer runs a tiny model on the CPU. As in CUDA, work and events
join a queue and the call returns at once, until the queue is full. As in torch's DataLoader,
workers take batches in turn, and a new one is asked for as each is handed out.
"""

import time
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

from sweeper.data.index import DataIndex, Item
from sweeper.training import loader
from sweeper.training.loop import Trainer
from sweeper.training.task import ClassificationTask

QUEUED_STEPS = 6  # CUDA queues about a thousand kernels


@dataclass(frozen=True)
class Costs:
    """Assumed timings, in seconds."""

    sample_s: float  # to load, on one core
    step_s: float  # of the GPU, for a whole batch
    launch_s: float = 0.004  # of the host, for a step
    first_step_s: float = 1.5
    new_shape_s: float = 0.4
    fork_s: float = 0.04
    first_sample_s: float = 0.1  # of each worker
    jitter: float = 0.3  # of a sample's time


class AsyncGpu:
    """The device, its one stream, and the host's clock. It takes the place of `torch.cuda`'s."""

    device = "cuda:0"

    def __init__(self, monkeypatch, costs):
        self.costs, self.now, self.busy_s = costs, 0.0, 0.0
        self._free_at, self._ends, self._shapes = 0.0, deque(maxlen=QUEUED_STEPS), set()
        self.waits = 0  # of the host for the device
        self._monkeypatch = monkeypatch
        for name in ("perf_counter", "monotonic"):
            monkeypatch.setattr(time, name, lambda: self.now)
        monkeypatch.setattr(torch.cuda, "Event", lambda enable_timing: _Event(self))
        monkeypatch.setattr(torch.cuda, "synchronize", lambda device=None: self.synchronize())

    def show_to_scripts(self):
        """Answers as a process does that trains on its second GPU without making it current."""
        answers = {"is_initialized": True, "current_device": 0, "device_count": 2}
        for name, answer in (answers | {"is_current_stream_capturing": False}).items():
            self._monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
        self._monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: device * 2**30)
        self._monkeypatch.setattr(torch.cuda, "default_stream", {1: self}.__getitem__)

    def launch_step(self, samples, whole):
        costs = self.costs
        if samples not in self._shapes:
            self.synchronize()
            self.now += costs.new_shape_s if self._shapes else costs.first_step_s
            self._shapes.add(samples)
        if len(self._ends) == QUEUED_STEPS:
            self.now = max(self.now, self._ends[0])
        step_s = max(costs.launch_s, costs.step_s * samples / whole)
        self._free_at = max(self._free_at, self.now) + step_s
        self._ends.append(self._free_at)
        self.now += costs.launch_s
        self.busy_s += step_s

    def synchronize(self):
        self.wait_until(self._free_at)

    def wait_until(self, moment):
        self.waits += moment > self.now
        self.now = max(self.now, moment)

    @property
    def queue_ends_at(self):
        return max(self.now, self._free_at)

    def watch(self, run):
        """The true time of `run()`, the share of it that the device was idle, and its result."""
        self.synchronize()
        started, busy_s = self.now, self.busy_s
        result = run()
        total_s = self.queue_ends_at - started
        return SimpleNamespace(
            total_s=total_s, idle_share=1 - (self.busy_s - busy_s) / total_s, result=result
        )

    def trainer(self, samples, **knobs):
        self._monkeypatch.setattr(loader, "DataLoader", lambda *a, **k: Workers(self, *a, **k))
        task = _Task(self)
        knobs = {name: knob.default for name, knob in task.all_knobs.items()} | knobs
        items = [Item(f"item{index}", str(index % 2), "") for index in range(samples)]
        data = DataIndex("labels", items, items[:8])
        trainer = Trainer(task, data, knobs, epochs=3, seed=0, is_probe=True)
        trainer.stream = self
        return trainer


class _Event:
    def __init__(self, gpu):
        self._gpu = gpu

    def record(self, stream):
        self.at = stream.queue_ends_at

    def query(self):
        return self.at <= self._gpu.now

    def synchronize(self):
        self._gpu.wait_until(self.at)

    def elapsed_time(self, end):
        if not (self.query() and end.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return 1000 * (end.at - self.at)


class Workers:
    """Stands in for a DataLoader. Each worker has a core and a clock of its own."""

    def __init__(self, gpu, dataset, *, sampler, num_workers, prefetch_factor, **options):
        self._gpu, self._dataset, self._sampler = gpu, dataset, sampler
        self._count, self._ahead = num_workers, num_workers * (prefetch_factor or 0)
        self._is_persistent = options["persistent_workers"]
        self._iterator = None  # when each kept worker is next free

    def __iter__(self):
        if not self._count:
            return (self._dataset[keys] for keys in self._sampler)
        gpu, free_at = self._gpu, self._iterator
        if free_at is None:
            gpu.now += self._count * gpu.costs.fork_s
            free_at = [gpu.now + gpu.costs.first_sample_s] * self._count
        else:  # they first finish what an abandoned pass had asked for
            gpu.now = max(gpu.now, *free_at)
        self._iterator = free_at if self._is_persistent else None
        return self._batches(free_at)

    def _batches(self, free_at):
        gpu, asked, numbered = self._gpu, deque(), enumerate(self._sampler)

        def ask():
            if (next_one := next(numbered, None)) is not None:
                worker, host_now = next_one[0] % self._count, gpu.now
                gpu.now = max(host_now, free_at[worker])
                asked.append((self._dataset[next_one[1]], gpu.now))
                free_at[worker], gpu.now = gpu.now, host_now

        for _ in range(self._ahead):
            ask()
        while asked:
            batch, ready_at = asked.popleft()
            gpu.now = max(gpu.now, ready_at)
            ask()
            yield batch


class _Task(ClassificationTask):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def read_data(self, request):
        raise NotImplementedError

    def samples(self, data, knobs, split, reader):
        return _Samples(self.gpu, len(data.items(split)))

    def build_model(self, data, knobs, weights):
        model = nn.Linear(1, 2)
        model.register_forward_pre_hook(
            lambda _, inputs: self.gpu.launch_step(len(inputs[0]), knobs["batch_size"])
        )
        return model


class _Samples:
    def __init__(self, gpu, count):
        self._gpu, self._count = gpu, count

    def __len__(self):
        return self._count

    def load(self, index, rng):
        costs = self._gpu.costs
        self._gpu.now += costs.sample_s * (1 + costs.jitter * rng.uniform(-1, 1))
        return np.ones(1, np.float32), index % 2
