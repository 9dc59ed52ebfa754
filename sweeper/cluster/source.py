"""What Ray Tune takes its jobs from."""

from typing import Protocol

from sweeper.worker.job import Job, Report


class JobSource(Protocol):
    runs_commands: bool

    def next_job(self) -> Job | None:
        """A job, if a slot is free and there is work for it now."""

    def receive(self, report: Report) -> None: ...

    def lose_node(self, name: str) -> None:
        """Its jobs are gone with it, and are not reported as ended."""

    def wants_ended(self, job: int) -> bool:
        """Whether a running job is no longer of use."""

    def note(self, text: str) -> None:
        """Something the user should know."""

    def is_over(self) -> bool:
        """Asked several times a second. Once it is true, running jobs are ended."""
