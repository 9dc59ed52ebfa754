"""The process in which `sweeper.run` runs the command: a file for its refusal, then its words."""

import os
import signal
import sys
import threading
from pathlib import Path

from sweeper.base.errors import SweeperError
from sweeper.cli.app import app


def main(refusal_file: str, *words: str) -> None:
    """Run the command line, and stop when the caller does."""
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number in (signal.SIGINT, signal.SIGTERM):  # the caller may have been ignoring them
        signal.signal(number, signal.default_int_handler)
    threading.Thread(target=_stop_with_caller, args=(lifeline,), daemon=True).start()
    try:
        app(list(words), prog_name="sweeper")
    except SweeperError as error:
        Path(refusal_file).write_text(str(error), "utf-8", "backslashreplace")
        sys.exit(error.exit_code)


def _stop_with_caller(lifeline: int) -> None:
    """A notebook that is restarted must not leave a sweep on the GPUs."""
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main(*sys.argv[1:])
