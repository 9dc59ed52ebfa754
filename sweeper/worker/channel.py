"""The child's end of the pipe to its supervisor."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sweeper.worker.job import Activity, Message, Progress

_BEAT_INTERVAL_S = 0.25


class Channel:
    """Sends messages down a pipe that workers share. Lines under 4096 bytes never interleave."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def send(self, message: Message) -> None:
        os.write(self._descriptor, message.model_dump_json().encode() + b"\n")


class Heartbeat:
    """Tells the supervisor that a job is alive. Called at every step and sample, in any process."""

    def __init__(self, job: int, channel: Channel, is_rank_zero: bool = True) -> None:
        self._job, self._channel = job, channel
        self._rank_zero_pid = os.getpid() if is_rank_zero else None
        self._pid, self._sent_at = 0, 0.0
        self._share: float | None = None
        self._activity: Activity | None = None

    def __call__(self, share: float | None = None) -> None:
        self._share = self._share if share is None else share
        if os.getpid() != self._pid or time.monotonic() - self._sent_at >= _BEAT_INTERVAL_S:
            self._send()

    @contextmanager
    def doing(self, activity: Activity) -> Iterator[None]:
        self.announce(activity)
        yield
        self.announce(None)

    def announce(self, activity: Activity | None) -> None:
        """Says what the job is doing now. None stands for training."""
        if activity != self._activity:
            self._activity, self._share = activity, None
            self._send()

    def _send(self) -> None:
        self._pid, self._sent_at = os.getpid(), time.monotonic()
        self._channel.send(
            Progress(
                job=self._job,
                pid=self._pid,
                share=self._share,
                activity=self._activity,
                is_from_worker=self._pid != self._rank_zero_pid,
            )
        )
