import os
from pathlib import Path

import pytest

from sweeper.config.options import CacheSettings
from sweeper.data.index import DataRequest
from sweeper.state.events import JobEnded
from sweeper.training.registry import load_task
from sweeper.worker import supervisor
from sweeper.worker.job import Job, Progress
from sweeper.worker.launcher import Launcher
from sweeper.workload.cache import cache_access
from sweeper.workload.data import save_for_jobs
from tests.support.commands import TOY, assert_nothing_left, live_descendants, wait_for

GIB = 2**30


@pytest.fixture(scope="module")
def launcher():
    launcher = Launcher()
    yield launcher
    launcher.close()
    assert_nothing_left()


@pytest.fixture
def run(launcher, tmp_path):
    task = load_task(TOY)
    task.write_demo_data(tmp_path)
    index = save_for_jobs(task.read_data(DataRequest(tmp_path)), tmp_path)
    defaults = {name: knob.default for name, knob in task.all_knobs.items()} | {"batch_size": 8}

    def run(knobs=None, **fields):
        shared_files = set(Path("/dev/shm").glob("torch_*"))
        usual = {"id": 7, "kind": "train", "task": TOY, "data_index": index, "epochs": 3, "seed": 0}
        usual |= {"device": "cpu", "device_name": "cpu", "threads": 1, "ram_share_bytes": 8 * GIB}
        usual |= {"checkpoint": tmp_path / "checkpoint.pt", "log": tmp_path / "log"}
        usual |= {
            "cores": sorted(os.sched_getaffinity(0))[: (knobs or {}).get("gpus_per_trial", 1)],
            "scratch": "/tmp",
        }
        usual["cache"] = cache_access(CacheSettings(), None)
        job = Job(knobs=defaults | (knobs or {}), **usual | fields)
        watcher, reports = supervisor.Supervisor(job, launcher), []
        while not reports or not isinstance(reports[-1], JobEnded):
            reports += [it for it in watcher.reports(1) if not isinstance(it, Progress)]
        assert [pid for pid, _ in live_descendants()] == [launcher.server.pid]
        # Those of a test on another worker are gone in a moment.
        new_files = set(Path("/dev/shm").glob("torch_*")) - shared_files
        wait_for(lambda: not any(map(Path.exists, new_files)), "/dev/shm to be cleared", 30)
        return reports

    return run
