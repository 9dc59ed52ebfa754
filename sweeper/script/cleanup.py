"""A process that runs a command's `cleanup` when its job ends, even if sweeper was killed."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from sweeper.config.secrets import masked
from sweeper.script.invocation import Invocation
from sweeper.system.processes import module_command

_PATIENCE_S = 120


class CleanupGuard:
    """Starts that process outside our process tree, so that killing the tree spares it."""

    def __init__(self, invocation: Invocation, log: Path) -> None:
        self._process = subprocess.Popen(
            module_command(__name__),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdin is not None
        pickle.dump((invocation, log), self._process.stdin)
        self._process.stdin.flush()
        self._process.wait()  # its first half, which only forks

    def finish(self) -> None:
        """Returns once the cleanup has run."""
        self._process.communicate()


def clean_up(invocation: Invocation) -> str:
    """Runs a command's `cleanup`, and returns a line about it for the log."""
    arguments = invocation.filled(invocation.command.cleanup)
    try:
        done = subprocess.run(
            arguments,
            cwd=invocation.command.folder,
            env=invocation.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_PATIENCE_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return masked(f"cleanup failed: {error}", invocation.secret_values)
    finally:
        with suppress(OSError):  # docker would not write it again
            invocation.cid_file.unlink()
    output = masked(done.stdout.decode(errors="replace"), invocation.secret_values).strip()[-2000:]
    return f"cleanup exited with code {done.returncode}{output and f': {output}'}"


def _guard() -> None:
    invocation, log = pickle.load(sys.stdin.buffer)
    if os.fork():
        os._exit(0)
    sys.stdin.buffer.read()  # until the supervisor lets go, or dies
    outcome = clean_up(invocation)
    with suppress(OSError), log.open("a", encoding="utf-8") as file:
        print(outcome, file=file)


if __name__ == "__main__":
    _guard()
