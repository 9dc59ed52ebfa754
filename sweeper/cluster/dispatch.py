"""Hands jobs to Tune trials, and keeps track of the slots that each of them holds.

A Tune trial runs one job, and is not a trial of the sweep. Tune ends an actor that no Tune trial is
waiting for, and a new one takes seconds to import torch. So a Tune trial whose job has ended stays
on, idle, until that of the next job is waiting for its slots.
"""

import math
import time
from dataclasses import replace
from typing import Any, Self

from sweeper.cluster.actor import Assignment
from sweeper.cluster.file_transfer import Route
from sweeper.cluster.remote import Ping, live_node_ids
from sweeper.cluster.source import JobSource
from sweeper.state.events import JobEnded
from sweeper.state.hardware import Hardware, Node
from sweeper.worker.job import Job, Report

_HEALTH_CHECK_INTERVAL_S = 2.0
_LONG_WAIT_S = 120.0


class RayDispatch:
    """Connects Tune's hooks to the `JobSource`. Tune copies and pickles the hooks, but not this."""

    def __init__(self, source: JobSource, hardware: Hardware, route: Route | None) -> None:
        self._source, self._nodes, self._route = source, hardware.by_name, route
        self._held: dict[str, Assignment] = {}  # by the Tune trial that holds its slots
        self._starting: dict[str, float] = {}  # since when a job has not answered yet
        self._in_doubt: dict[str, Ping] = {}  # failed, and still holding their slots
        self._checked_at = time.monotonic()
        self.jobs_done = 0

    def assign(self, trial_id: str) -> Assignment | None:
        """The next job for a new Tune trial, or else free slots on which to keep an actor."""
        if job := self._source.next_job():
            self._held[trial_id] = Assignment(
                self._nodes[job.node], job.ranks, self._source.runs_commands, job, self._route
            )
            self._starting[trial_id] = time.monotonic()
        elif self.jobs_done and any(job.kind == "timing" for job in self._jobs()):
            return None  # an actor that is starting would disturb it
        elif node := next((it for it in self._nodes.values() if self._free_slots(it) > 0), None):
            slots = min((it.slots for it in self._held.values()), default=1)
            self._held[trial_id] = Assignment(
                node, min(slots, self._free_slots(node)), self._source.runs_commands
            )
        return self._held.get(trial_id)

    def must_leave(self, trial_id: str) -> bool:
        """Whether this is an idle Tune trial whose slots a job needs."""
        self._starting.pop(trial_id, None)
        if (idle := self._held.get(trial_id)) is None:
            return True
        if idle.job or self._free_slots(idle.node) >= 0:
            return False
        # Only an actor of the job's own width can be reused, so such a one goes first.
        here = {name: it for name, it in self._held.items() if it.node == idle.node}
        wanted = {it.slots for name, it in here.items() if name in self._starting}
        can_reuse = any(it.slots in wanted and not it.job for it in here.values())
        return idle.slots in wanted or not can_reuse

    def receive(self, trial_id: str, report: Report) -> None:
        """Passes a report on to the source. A Tune trial whose job has ended becomes idle."""
        if (assignment := self._held.get(trial_id)) is None:
            return  # its node was given up for lost
        if isinstance(report, JobEnded):
            self.jobs_done += report.outcome == "done"
            self._held[trial_id] = replace(assignment, job=None)
        self._source.receive(report)

    def must_end(self, trial_id: str) -> int | None:
        """The Tune trial's job, if it is no longer of use."""
        job = self._held[trial_id].job if trial_id in self._held else None
        return job.id if job and self._source.wants_ended(job.id) else None

    def give_up_node_of(self, trial_id: str, why: str) -> None:
        """Stops using a node that is alive, but on which no job can work."""
        if assignment := self._held.get(trial_id):
            self._source.note(f"Node {assignment.node.name} gets no more work: {why}.")
            self._lose(assignment.node)

    def release(self, trial_id: str, has_failed: bool) -> None:
        """Frees the slots of a Tune trial that has ended."""
        assignment = self._held.get(trial_id)
        if has_failed and assignment and self._route:
            # A dead node's actors fail well before Ray gives it up, so ask who is to blame.
            self._in_doubt[trial_id] = Ping(assignment.node.ray_id)
        else:
            self._free(trial_id, has_failed)

    def release_all(self, cause: str) -> None:
        """Interrupts every job after Tune itself has failed, for which no job is to blame."""
        self._check_nodes()
        for job in self._jobs():
            self._source.receive(JobEnded(job=job.id, outcome="interrupted", cause=cause))
        self._held.clear()
        self._in_doubt.clear()

    def is_over(self) -> bool:
        """Whether the sweep has ended. Tune asks all the time, so the nodes are checked here."""
        if time.monotonic() - self._checked_at > _HEALTH_CHECK_INTERVAL_S:
            self._check_nodes()
        return self._source.is_over()

    def _check_nodes(self) -> None:
        """Finds dead nodes ourselves, as a Tune trial that waits for one would never end."""
        self._checked_at = time.monotonic()
        if self._route is None:
            return
        live = live_node_ids()
        for node in [it for it in self._nodes.values() if it.ray_id not in live]:
            self._lose(node)
        for trial_id, since in self._starting.items():
            if trial_id in self._held and self._checked_at - since > _LONG_WAIT_S:
                self._starting[trial_id] = math.inf
                name = self._held[trial_id].node.name
                self._source.note(
                    f"A job is waiting for Ray to give it node {name}'s GPUs or cores. "
                    "Another program may have reserved them; see `ray status`."
                )
        for trial_id, ping in list(self._in_doubt.items()):
            if trial_id not in self._held or ping.is_answered():
                del self._in_doubt[trial_id]
                self._free(trial_id, has_failed=True)

    def _lose(self, node: Node) -> None:
        del self._nodes[node.name]
        self._held = {name: it for name, it in self._held.items() if it.node != node}
        self._source.lose_node(node.name)

    def _free(self, trial_id: str, has_failed: bool) -> None:
        if (left := self._held.pop(trial_id, None)) and left.job and has_failed:
            cause = "the Ray actor that supervised it died"
            self._source.receive(
                JobEnded(job=left.job.id, outcome="crashed", cause=cause, may_be_transient=True)
            )

    def _jobs(self) -> list[Job]:
        return [it.job for it in self._held.values() if it.job]

    def _free_slots(self, node: Node) -> int:
        return len(node.slots) - sum(it.slots for it in self._held.values() if it.node == node)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}
