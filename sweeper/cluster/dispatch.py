"""Which Tune trial holds which slots. A slot without work is held by an idle trial, since Tune
ends an actor that has no trial, and a new one takes seconds to import torch."""

import time
from typing import Any, Self

from sweeper.cluster.actor import Assignment
from sweeper.cluster.courier import Route
from sweeper.cluster.remote import live_node_ids
from sweeper.cluster.source import JobSource
from sweeper.core.events import JobEnded
from sweeper.core.hardware import Hardware, Node
from sweeper.trial.job import Job, Report

_ROLL_CALL_INTERVAL_S = 2.0


class Dispatch:
    """Ties Tune's hooks to the source. Tune copies and pickles its hooks; this stays behind."""

    def __init__(self, source: JobSource, hardware: Hardware, route: Route | None) -> None:
        self._source, self._nodes, self._route = source, hardware.by_name, route
        self._trials: dict[str, Assignment] = {}  # by Tune's id
        self._ready: list[Job] = []  # taken from the source, for slots whose idlers are leaving
        self._latest_ranks: dict[str, int] = {}  # by node
        self._called_roll_at = time.monotonic()
        self.jobs_done = 0

    def assign(self, trial_id: str) -> Assignment | None:
        self._take_jobs()
        for job in self._ready:
            if self._room(node := self._nodes[job.node]) >= job.ranks:
                self._ready.remove(job)
                self._trials[trial_id] = Assignment(node, job.ranks, job, self._route)
                self._latest_ranks.setdefault(node.name, job.ranks)
                return self._trials[trial_id]
        # An actor that is starting would disturb a timing.
        if any(job.kind == "timing" for job in self._jobs()) and self.jobs_done:
            return None
        for node in self._nodes.values():
            if (room := self._room(node) - self._wanted(node)) > 0 and not self._source.is_over():
                # The actor that has just come free can be reused only at its own width.
                slots = min(room, self._latest_ranks.get(node.name, 1))
                self._trials[trial_id] = Assignment(node, slots)
                return self._trials[trial_id]
        return None

    def must_leave(self, trial_id: str) -> bool:
        """Whether this is an idle trial whose slots a job needs."""
        if (idler := self._trials.get(trial_id)) is None or idler.job:
            return False
        self._take_jobs()
        widths = [job.ranks for job in self._ready if job.node == idler.node.name]
        if sum(widths) <= self._room(idler.node):
            return False
        idle = [it.slots for it in self._trials.values() if it.node == idler.node and not it.job]
        return idler.slots in widths or not set(widths) <= set(idle)

    def receive(self, trial_id: str, report: Report) -> None:
        if trial_id in self._trials:
            self.jobs_done += isinstance(report, JobEnded) and report.outcome == "done"
            self._source.receive(report)

    def release(self, trial_id: str, has_failed: bool) -> None:
        if has_failed:
            self._call_roll()
        if (left := self._trials.pop(trial_id, None)) and left.job:
            self._latest_ranks[left.node.name] = left.slots
            if has_failed:
                self._fail(left.job, "the Ray actor that supervised it died")

    def release_all(self, cause: str) -> None:
        """Once Tune has failed. Jobs that it never got stay ready for the next Tuner."""
        self._call_roll()
        for job in self._jobs():
            self._fail(job, cause)
        self._trials.clear()

    def is_over(self) -> bool:
        if time.monotonic() - self._called_roll_at > _ROLL_CALL_INTERVAL_S:
            self._call_roll()
        return self._source.is_over()

    def _call_roll(self) -> None:
        """A trial that waits for a dead node would never end, so Tune cannot be left to tell."""
        self._called_roll_at = time.monotonic()
        if self._route is None:
            return
        live = live_node_ids()
        for node in [it for it in self._nodes.values() if it.ray_id not in live]:
            del self._nodes[node.name]
            self._trials = {name: it for name, it in self._trials.items() if it.node != node}
            self._ready = [job for job in self._ready if job.node != node.name]
            self._source.lose_node(node.name)

    def _fail(self, job: Job, cause: str) -> None:
        ended = JobEnded(job=job.id, outcome="crashed", cause=cause, may_be_transient=True)
        self._source.receive(ended)

    def _take_jobs(self) -> None:
        # One at a time, so that a job is on its way while the next is being decided.
        if all(self._room(self._nodes[it.node]) < it.ranks for it in self._ready):
            self._ready += filter(None, [self._source.next_job()])

    def _jobs(self) -> list[Job]:
        return [it.job for it in self._trials.values() if it.job]

    def _room(self, node: Node) -> int:
        return len(node.slots) - sum(it.slots for it in self._trials.values() if it.node == node)

    def _wanted(self, node: Node) -> int:
        return sum(job.ranks for job in self._ready if job.node == node.name)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}
