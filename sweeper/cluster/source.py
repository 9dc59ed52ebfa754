"""What Ray Tune takes its jobs from."""

from typing import Protocol

from sweeper.worker.job import Job, Report


class JobSource(Protocol):
    """The sweep as Ray's side sees it: it hands out jobs and takes their reports."""

    runs_commands: bool

    def next_job(self) -> Job | None:
        """A job, if a slot is free and there is work for it now."""

    def receive(self, report: Report) -> None:
        """Takes a job's next report. Its last is a `JobEnded`."""

    def lose_node(self, name: str) -> None:
        """Takes note that a node is gone. Its jobs are not reported as ended."""

    def wants_ended(self, job: int) -> bool:
        """Whether a running job is no longer of use."""

    def note(self, text: str) -> None:
        """Tells the user something."""

    def is_over(self) -> bool:
        """Whether to end the running jobs and return. Asked several times a second."""
