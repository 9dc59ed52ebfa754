"""What the tests share, on a card and on the CPU."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from sweeper.base.record import updated
from sweeper.config.config_file import Config
from sweeper.config.options import Limits
from sweeper.data.index import DataRequest
from sweeper.standalone.hardware import hardware_for
from sweeper.standalone.lone_jobs import completed, lone_jobs
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task
from sweeper.workload.loop_runner import LoopRunner, default_values
from sweeper.workload.observer import Observer

ON_CARD = bool(os.environ.get("SWEEPER_TEST_GPU"))
DEVICE = "cuda" if ON_CARD else "cpu"
GPU_TASK = f"{Path(__file__).with_name('gpu_task.py')}:GpuTask"
_PATH = str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")
REPOSITORY = {"PYTHONPATH": os.pathsep.join(filter(None, _PATH))}
CARD_ONLY = pytest.mark.skipif(not ON_CARD, reason="it needs a card; run `make test-gpu`")


def sized(on_card, on_cpu):
    return on_card if ON_CARD else on_cpu


def judge(holds, claim):
    """For a comparison of measurements, which means something only on a card."""
    assert holds or not ON_CARD, claim


def each(cases, check, figures):
    """Runs `check` on every case, though one fails, and keeps the figures that it returns."""
    failures = {}
    for name, case in cases.items():
        try:
            figures[name] = check(case)
        except Exception as error:
            figures[name] = failures[name] = f"{type(error).__name__}: {error}"[:300]
    assert not failures, failures


def new_trainer(name, folder, epochs=8, **knobs):
    task = load_task(name)
    data = task.read_data(DataRequest(folder))
    knobs = task.canonicalise(data, default_values(task, data) | task.quick_knobs | knobs)
    return Trainer(task, data, knobs, epochs=epochs, seed=0, device=DEVICE)


def config(folder, task, epochs=2, data=None, **knobs):
    path = folder / f"config-{len(list(folder.glob('config-*')))}.yaml"
    settings = {"task": task, "epochs": epochs, "knobs": knobs}
    path.write_text(json.dumps(settings | ({"data": str(data)} if data else {})))
    return path


@contextmanager
def supervised(name, folder, epochs, **knobs):
    """Gives a function that runs one job as a sweep would: in a new process, with CUDA's start."""
    task, observer = load_task(name), Observer()
    runner = LoopRunner(task, task.read_data(DataRequest(folder)), folder)
    hardware = hardware_for(1, None, None, observer)
    asked = Config(
        task=name, data=folder, knobs=knobs, epochs=epochs, seed=0, split_seed=0, cores=None
    )
    whole = completed(runner, asked, hardware, observer)
    with lone_jobs(runner, whole, hardware, Limits(), observer) as jobs:

        def run(knobs=None, **changes):
            job = updated(jobs.job, knobs=whole.knobs | (knobs or {}), **changes)
            result = jobs.run(job, lambda *_: "", lambda: False)
            assert result.ended.outcome == "done", result.failure + jobs.last_lines()
            return result

        yield run
