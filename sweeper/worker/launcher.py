"""The supervisor's end of a fork server."""

import os
import pickle
import select
import subprocess
import tempfile
from contextlib import suppress

import psutil

from sweeper.system.processes import descendants, kill_all, module_command
from sweeper.worker.job import MESSAGES, Job, Message

_ENVIRONMENT = {
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # so that `is_available()` does not start CUDA
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
}


class ServerGoneError(Exception):
    """The fork server has ended. The message is its last output."""


class Launcher:
    """Owns one fork server, which runs either sweeper's own loop or users' commands."""

    def __init__(self, runs_commands: bool = False) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._popen = subprocess.Popen(
            module_command("sweeper.worker.fork_server", "commands" if runs_commands else "loop"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            env=os.environ | ({} if runs_commands else _ENVIRONMENT),
            start_new_session=True,  # Ctrl-C is the driver's to handle
            bufsize=0,
        )
        self.server = psutil.Process(self._popen.pid)
        self._unfinished_line = b""

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def start(self, job: Job) -> None:
        assert self._popen.stdin is not None
        with suppress(BrokenPipeError):  # `receive` will tell
            self._popen.stdin.write(pickle.dumps(job))

    def receive(self, timeout_s: float) -> list[Message]:
        """The messages that arrive within `timeout_s`. Raises if the server has ended."""
        pipe = self._popen.stdout
        assert pipe is not None
        chunk = (
            os.read(pipe.fileno(), 2**16) if select.select([pipe], [], [], timeout_s)[0] else None
        )
        if chunk == b"" or (chunk is None and not self.is_alive):
            self._output.seek(0)
            lines = self._output.read().decode(errors="replace").strip().splitlines()
            raise ServerGoneError(lines[-1] if lines else "it was killed")
        *lines_read, self._unfinished_line = (self._unfinished_line + (chunk or b"")).split(b"\n")
        return [MESSAGES.validate_json(line) for line in lines_read]

    def close(self) -> None:
        """Ends the server and any job at once."""
        kill_all([*descendants(self.server), self.server])
        self._popen.wait()
