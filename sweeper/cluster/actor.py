"""The Ray actor that holds one slot and supervises one job after another."""

import os
import time
from typing import Any

from ray import tune

from sweeper.core.events import JobEnded
from sweeper.core.spec import Gpu
from sweeper.trial.job import Job
from sweeper.trial.launcher import Launcher
from sweeper.trial.supervisor import Supervisor

_REPORT_INTERVAL_S = 0.5  # also how long the actor may take to notice a stop
_IDLE_INTERVAL_S = 0.25


class JobActor(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._launcher = Launcher()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        if not self._launcher.is_alive:
            self._launcher = Launcher()
        work = new_config["work"]
        self._supervisor = Supervisor(_placed(*work.value), self._launcher) if work else None
        return True

    def step(self) -> dict[str, Any]:
        if self._supervisor is None:
            time.sleep(_IDLE_INTERVAL_S)
            return {"reports": "", "done": False}
        reports = self._supervisor.reports(_REPORT_INTERVAL_S)
        return {
            "reports": "\n".join(report.model_dump_json() for report in reports),
            "done": any(isinstance(report, JobEnded) for report in reports),
        }

    def cleanup(self) -> None:
        if self._supervisor:
            self._supervisor.stop()
        self._launcher.close()


class Opaque:
    """Keeps Tune from flattening a value, or printing it into trial names."""

    def __init__(self, value: tuple[Job, tuple[Gpu, ...]]) -> None:
        self.value = value

    def __str__(self) -> str:
        return f"job{self.value[0].id}"


def _placed(job: Job, gpus: tuple[Gpu, ...]) -> Job:
    """The job on the GPU that Ray reserved for this actor."""
    if not gpus:
        return job
    gpu = next(gpu for gpu in gpus if gpu.visible_as == os.environ["CUDA_VISIBLE_DEVICES"])
    return job.model_copy(update={"gpu": gpu, "device_name": gpu.name})
