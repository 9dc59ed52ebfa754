"""Runs one test in a process of its own. The process of pytest itself never starts CUDA."""

import multiprocessing
import os
import signal
import traceback
from contextlib import suppress

import pytest

_GRACE_S = 5  # for a test that is told to end, to end the commands that it started


def run_in_fork(test, figures, limit_s):
    """Fails or skips as `test` does, and copies what it added to `figures`."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(test, figures, limit_s, theirs))
    process.start()
    theirs.close()
    outcome, text = "failed", f"it hung, and was killed after {limit_s:.0f} s"
    try:
        if ours.poll(limit_s + _GRACE_S):
            outcome, text, found = ours.recv()
            figures.update(found)
    except EOFError:
        process.join(_GRACE_S)
        text = f"its process died with exit code {process.exitcode}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with its loader workers
        process.join(_GRACE_S)
    if outcome == "skipped":
        pytest.skip(text)
    if outcome == "failed":
        pytest.fail(text, pytrace=False)


def _run(test, figures, limit_s, pipe):
    def time_is_up(*_):
        pytest.fail(f"it was not done in {limit_s:.0f} s")

    os.setsid()
    signal.signal(signal.SIGALRM, time_is_up)
    signal.setitimer(signal.ITIMER_REAL, limit_s)
    try:
        test()
        pipe.send(("passed", "", figures))
    except pytest.skip.Exception as skipped:
        pipe.send(("skipped", skipped.msg, figures))
    except BaseException:
        pipe.send(("failed", traceback.format_exc(), figures))
