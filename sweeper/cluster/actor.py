"""The Ray actor that holds some slots and supervises one job after another."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune

from sweeper.base.record import updated
from sweeper.cluster.file_transfer import FileClient, Route
from sweeper.cluster.slot_claim import claim_cores
from sweeper.state.events import EpochFinished, JobEnded
from sweeper.state.hardware import Gpu, Node
from sweeper.system.slots import usable_gpus
from sweeper.worker.errors import ending_for
from sweeper.worker.job import Job, Report
from sweeper.worker.launcher import Launcher
from sweeper.worker.supervisor import Supervisor

_REPORT_INTERVAL_S = 0.5  # also how long the actor may take to notice a stop
_IDLE_INTERVALS_S = 0.01, 0.25  # from the first to the longest, as a next job mostly comes at once


@dataclass(frozen=True, repr=False)
class Assignment:
    """The job and slots of one Tune trial. Unlike a dict, Tune neither flattens nor prints it."""

    node: Node
    slots: int
    runs_commands: bool
    job: Job | None = None  # without one, the Tune trial only keeps its actor alive
    route: Route | None = None  # in a cluster

    def resources(self) -> tune.PlacementGroupFactory:
        """What Ray must reserve for these slots, on their node."""
        node = self.node
        bundle = {"CPU": float(self.slots * len(node.slots[0]))}
        bundle |= {"GPU": float(self.slots)} if node.gpus else {}
        if not node.ray_id:
            return tune.PlacementGroupFactory([bundle])
        selector = {"ray.io/node-id": node.ray_id}
        return tune.PlacementGroupFactory([bundle], bundle_label_selector=[selector])

    def __repr__(self) -> str:
        return f"job{self.job.id}" if self.job else "idle"


class JobActor(tune.Trainable):
    """Runs a Tune trial's job under a `Supervisor`. Each `step` returns the newest reports."""

    def setup(self, config: dict[str, Any]) -> None:
        self._launcher = Launcher(config["assignment"].runs_commands)
        self._gpus: tuple[Gpu, ...] | None = None
        self._file_client: FileClient | None = None
        self._claims = ExitStack()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._claims.close()
        self._assignment: Assignment = new_config["assignment"]
        if not self._launcher.is_alive:
            self._launcher = Launcher(self._assignment.runs_commands)
        self._job, self._idle_s = self._assignment.job, _IDLE_INTERVALS_S[0]
        self._supervisor: Supervisor | None = None
        return True

    def step(self) -> dict[str, Any]:
        if (job := self._job) is None:
            time.sleep(self._idle_s)
            self._idle_s = min(2 * self._idle_s, _IDLE_INTERVALS_S[1])
            return {"reports": "", "node_fault": ""}
        try:
            reports = self._advance(job)
        except OSError as error:  # in transferring its files
            if self._supervisor:
                self._supervisor.stop()
            reports = [ending_for(error, job.id)]
        fault, last = "", reports[-1] if reports else None
        if isinstance(last, JobEnded):
            self._job = None
            self._release()
            if self._assignment.route and last.outcome == "crashed" and (fault := _node_fault(job)):
                reports = []  # the job is not to blame
        lines = "\n".join(report.model_dump_json() for report in reports)
        return {"reports": lines, "node_fault": fault}

    def end_job(self, job: int) -> None:
        """Interrupts that job, if it is still the one that runs here."""
        if self._supervisor and self._job and self._job.id == job:
            self._supervisor.stop()

    def cleanup(self) -> None:
        if self._supervisor:
            self._supervisor.stop()
        self._launcher.close()
        self._release()

    def _advance(self, job: Job) -> list[Report]:
        if self._supervisor is None:
            if route := self._assignment.route:
                self._file_client = FileClient(job, route)
                job = self._file_client.fetch()
            # A timing has the node to itself, and counts only on the usual kind of card.
            usual = self._assignment.node.gpus[: job.ranks]
            gpus = usual if job.kind == "timing" else self._reserved_gpus()
            if gpus:
                cores = claim_cores(self._assignment.node, gpus, job.scratch, self._claims)
                job = updated(job, cores=cores)
            self._supervisor = Supervisor(job.on(gpus), self._launcher)
        reports = self._supervisor.reports(_REPORT_INTERVAL_S)
        if self._file_client:
            if any(isinstance(report, EpochFinished) for report in reports):
                self._file_client.send_checkpoint()
            self._file_client.send_log()
        return reports

    def _reserved_gpus(self) -> tuple[Gpu, ...]:
        """The GPUs that Ray gave this actor. In a shared cluster they may be newly free ones."""
        if self._gpus is None:
            known = {gpu.visible_as: gpu for gpu in self._assignment.node.gpus}
            names = os.environ["CUDA_VISIBLE_DEVICES"].split(",") if known else []
            are_known = set(names) <= set(known)
            self._gpus = tuple(known[name] for name in names) if are_known else usable_gpus()
        return self._gpus

    def _release(self) -> None:
        """Frees what the job held."""
        self._claims.close()
        if self._file_client:
            self._file_client.close()
            self._file_client = None


def _node_fault(job: Job) -> str:
    """Why no job can work here any more, though Ray still lists the node."""
    if not (job.data_index or job.scratch).exists():
        return "its index of the data is gone"
    data = Path(job.cache.data)
    try:
        is_gone = data.is_absolute() and not (data.is_file() or any(data.iterdir()))
    except OSError:
        is_gone = True
    return f"it no longer sees {data}" if is_gone else ""
