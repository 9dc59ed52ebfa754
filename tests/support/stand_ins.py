"""What takes the place of Ray and MLflow in a sweep that a test runs, unless it asks for them.

The planner, the journal, the supervisor, the fork server and the training stay the real ones.
"""

import os
import queue
import sys
import threading
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

from sweeper.cluster import environment, local, remote
from sweeper.state.events import JobEnded
from sweeper.sweep import preparation
from sweeper.tracking.sync import MlflowSync, RunAddress
from sweeper.worker.launcher import Launcher
from sweeper.worker.supervisor import Supervisor
from tests.support import warm

REAL = "SWEEPER_TEST_REAL"  # names what is not replaced: "ray", "mlflow" or both
HAS_RAY = find_spec("ray") is not None
_POLL_S = 0.1


def install():
    """Patches this process for good, so it is for a fork that is about to run one command."""
    real = os.environ.get(REAL, "").split()
    if "ray" in real:
        local.patch_ray = remote.patch_ray = _patch_ray_with_warm_actors
    else:
        local.local_ray = lambda *_: nullcontext()
        sys.modules["sweeper.cluster.tuner"] = sys.modules[__name__]  # for its `run_jobs`
        if not HAS_RAY:
            preparation._LIBRARIES = [name for name in preparation._LIBRARIES if name != "ray"]
    if "mlflow" not in real:
        MlflowSync.__init__ = MlflowSync.__exit__ = lambda *_, **__: None
        MlflowSync.finish = lambda *_: RunAddress("0", "0")


def _patch_ray_with_warm_actors():
    """The real actors, whose fork servers need not import torch."""
    from sweeper.cluster import tuner

    environment.patch_ray()
    root, address = str(Path(__file__).parents[2]), warm.interpreter.address()

    class JobActor(tuner.JobActor):  # a local class, which Ray sends whole
        def setup(self, config):
            sys.path.append(root)
            from tests.support.warm import install

            install(address)
            super().setup(config)

    tuner.JobActor = JobActor


def run_jobs(source, hardware, scratch):
    """As `sweeper.cluster.tuner.run_jobs`, with a thread for each job in place of a Ray actor."""
    reports, running, idle = queue.SimpleQueue(), {}, []
    free_gpus = list(hardware.gpus)

    def start(job):
        launcher = idle.pop() if idle else None
        if launcher is None or not launcher.is_alive:
            launcher = Launcher(source.runs_commands)
        gpus = tuple(free_gpus[: job.ranks])
        del free_gpus[: job.ranks]
        supervisor = Supervisor(job.on(gpus), launcher)
        running[job.id] = supervisor, launcher, gpus
        threading.Thread(target=_relay, args=(supervisor, reports), daemon=True).start()

    try:
        while not source.is_over():
            while job := source.next_job():
                start(job)
            try:
                report = reports.get(timeout=_POLL_S)
            except queue.Empty:
                continue
            if isinstance(report, JobEnded):
                _, launcher, gpus = running.pop(report.job)
                idle.append(launcher)
                free_gpus.extend(gpus)
            source.receive(report)
            for number, (supervisor, *_) in running.items():
                if source.wants_ended(number):
                    supervisor.stop()
    finally:
        for supervisor, launcher, _ in running.values():
            supervisor.stop()
            launcher.close()
        for launcher in idle:
            launcher.close()


def _relay(supervisor, reports):
    report = None
    while not isinstance(report, JobEnded):
        for report in supervisor.reports(_POLL_S):
            reports.put(report)
