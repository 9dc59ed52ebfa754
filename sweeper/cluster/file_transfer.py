"""Transfers a job's files between its node and the driver's, which need share no disk."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from sweeper.base.files import atomic_write
from sweeper.base.record import updated
from sweeper.cluster.remote import on_node
from sweeper.worker.job import Job

_CHUNK_BYTES = 8 * 2**20  # far below Ray's smallest object store


@dataclass(frozen=True)
class Route:
    """How a job on any node reaches the driver's files."""

    file_server: str  # its actor's name
    shares_checkpoints: bool  # every node sees them at the driver's path


class _FileServer:
    """An actor on the driver's node that reads and writes files there for the other nodes."""

    def read(self, path: Path, offset: int) -> bytes | None:
        try:
            with path.open("rb") as file:
                file.seek(offset)
                return file.read(_CHUNK_BYTES)
        except FileNotFoundError:
            return None

    def append(self, path: Path, content: bytes) -> None:
        with path.open("ab") as file:
            file.write(content)

    def finish(self, partial: Path, path: Path) -> None:
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def file_server(shares_checkpoints: bool) -> Iterator[Route]:
    """Serves the driver's files for the length of the block."""
    name, here = f"sweeper-{uuid.uuid4().hex}", ray.get_runtime_context().get_node_id()
    remote: Any = ray.remote(_FileServer)
    actor = remote.options(**on_node(here), name=name, max_concurrency=4, max_restarts=-1).remote()
    try:
        yield Route(name, shares_checkpoints)
    finally:
        ray.kill(actor)


class FileClient:
    """Fetches and sends back one job's files. A full disk at either end raises OSError."""

    def __init__(self, job: Job, route: Route) -> None:
        self._job, self._route, self._file_server = job, route, ray.get_actor(route.file_server)
        self._folder = job.scratch / f"job-{job.id}"
        self._log, self._checkpoint = self._folder / "log", self._folder / "checkpoint.pt"
        self._sent_log_bytes, self._sent_checkpoint = 0, (0, 0)

    def fetch(self) -> Job:
        """Downloads the job's weights and checkpoint, and returns it with paths on this node."""
        job = updated(self._job, log=self._log)
        self._folder.mkdir(exist_ok=True)
        if job.weights:
            name = hashlib.sha256(os.fsencode(job.weights)).hexdigest()[:16]
            weights = job.scratch / f"weights-{name}" / job.weights.name
            weights.parent.mkdir(exist_ok=True)
            if not (weights.exists() or self._download(job.weights, weights)):
                raise FileNotFoundError(f"the driver no longer has {job.weights}")
            job = updated(job, weights=weights)
        if not self._route.shares_checkpoints and job.kind in ("train", "retrain"):
            self._download(job.checkpoint, self._checkpoint)
            job = updated(job, checkpoint=self._checkpoint)
        return job

    def send_checkpoint(self) -> None:
        """Uploads a new checkpoint before its epoch is reported, so a lost node cannot undo it."""
        if not self._checkpoint.exists():
            return
        target = self._job.checkpoint
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        with self._checkpoint.open("rb") as file:
            status = os.fstat(file.fileno())
            if (version := (status.st_ino, status.st_mtime_ns)) == self._sent_checkpoint:
                return
            while chunk := file.read(_CHUNK_BYTES):
                self._call("append", partial, chunk)
        self._call("finish", partial, target)
        self._sent_checkpoint = version

    def send_log(self) -> None:
        """Uploads what the job has added to its log."""
        with suppress(OSError), self._log.open("rb") as file:
            file.seek(self._sent_log_bytes)
            while chunk := file.read(_CHUNK_BYTES):
                self._call("append", self._job.log, chunk)
                self._sent_log_bytes += len(chunk)

    def close(self) -> None:
        with suppress(ray.exceptions.RayError):
            self.send_log()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _download(self, source: Path, target: Path) -> bool:
        """Copies one of the driver's files here. False if it has no such file."""
        if (chunk := self._call("read", source, 0)) is None:
            return False
        with atomic_write(target) as file:
            while chunk:
                file.write(chunk)
                chunk = self._call("read", source, file.tell())
        return True

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return ray.get(getattr(self._file_server, method).remote(*arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause if isinstance(error.cause, OSError) else error from None
