"""The Ray actor that holds some slots and supervises one job after another."""

import os
import time
from dataclasses import dataclass
from typing import Any

from ray import tune

from sweeper.cluster.courier import Courier, Route
from sweeper.core.events import EpochFinished, JobEnded
from sweeper.core.hardware import Gpu, Node
from sweeper.trial.errors import ending_for
from sweeper.trial.hardware import usable_gpus
from sweeper.trial.job import Job, Report
from sweeper.trial.launcher import Launcher
from sweeper.trial.supervisor import Supervisor

_REPORT_INTERVAL_S = 0.5  # also how long the actor may take to notice a stop
_IDLE_INTERVALS_S = 0.01, 0.25  # from the first to the longest, as a next job mostly comes at once


@dataclass(frozen=True, repr=False)
class Assignment:
    """A Tune trial's whole config. As a class of ours, Tune neither flattens nor prints it."""

    node: Node
    slots: int
    job: Job | None = None  # without one, the trial only keeps its actor alive
    route: Route | None = None  # in a cluster

    def resources(self) -> tune.PlacementGroupFactory:
        node = self.node
        bundle = {"CPU": float(self.slots * len(node.slots[0]))}
        bundle |= {"GPU": float(self.slots)} if node.gpus else {}
        if not node.ray_id:
            return tune.PlacementGroupFactory([bundle])
        return tune.PlacementGroupFactory(
            [bundle], bundle_label_selector=[{"ray.io/node-id": node.ray_id}]
        )

    def __repr__(self) -> str:
        return f"job{self.job.id}" if self.job else "idle"


class JobActor(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._launcher = Launcher()
        self._gpus: tuple[Gpu, ...] | None = None
        self._courier: Courier | None = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        if not self._launcher.is_alive:
            self._launcher = Launcher()
        self._assignment: Assignment = new_config["assignment"]
        self._job, self._idle_s = self._assignment.job, _IDLE_INTERVALS_S[0]
        self._supervisor: Supervisor | None = None
        return True

    def step(self) -> dict[str, Any]:
        if (job := self._job) is None:
            time.sleep(self._idle_s)
            self._idle_s = min(2 * self._idle_s, _IDLE_INTERVALS_S[1])
            return {"reports": ""}
        try:
            reports = self._advance(job)
        except OSError as error:  # in carrying its files
            if self._supervisor:
                self._supervisor.stop()
            reports = [ending_for(error, job.id)]
        if any(isinstance(report, JobEnded) for report in reports):
            self._job = None
            self._dismiss_courier()
        return {"reports": "\n".join(report.model_dump_json() for report in reports)}

    def cleanup(self) -> None:
        if self._supervisor:
            self._supervisor.stop()
        self._launcher.close()
        self._dismiss_courier()

    def _advance(self, job: Job) -> list[Report]:
        if self._supervisor is None:
            if route := self._assignment.route:
                self._courier = Courier(job, route)
                job = self._courier.fetch()
            self._supervisor = Supervisor(job.on(self._reserved_gpus()), self._launcher)
        reports = self._supervisor.reports(_REPORT_INTERVAL_S)
        if self._courier:
            if any(isinstance(report, EpochFinished) for report in reports):
                self._courier.send_checkpoint()
            self._courier.send_log()
        return reports

    def _reserved_gpus(self) -> tuple[Gpu, ...]:
        """Those that Ray gave this actor. In a shared cluster they may have come free since."""
        if self._gpus is None:
            known = {gpu.visible_as: gpu for gpu in self._assignment.node.gpus}
            names = os.environ["CUDA_VISIBLE_DEVICES"].split(",") if known else []
            are_known = set(names) <= set(known)
            self._gpus = tuple(known[name] for name in names) if are_known else usable_gpus()
        return self._gpus

    def _dismiss_courier(self) -> None:
        if self._courier:
            self._courier.close()
            self._courier = None
