"""What the way in which a job ended means for its trial."""

import re
from typing import Any

from sweeper.state.events import JobEnded
from sweeper.state.open_job import OpenJob
from sweeper.state.trial import FAILURES, OUT_OF_MEMORY, Trial


def status_after(trial: Trial, job: OpenJob, event: JobEnded) -> dict[str, Any]:
    """The fields of a trial that change when one of its jobs ends."""
    if trial.has_failed or trial.was_dropped:  # by another job, or as it ran
        return {}
    outcome, kind = event.outcome, job.kind
    waiting = "probed" if trial.measurements and not trial.curve and kind != "train" else "paused"
    if trial.status == "complete":
        waiting = "complete"
    if event.may_be_transient and not trial.was_retried:
        return {"status": waiting, "was_retried": True}
    # An ablation may run days later, on a machine that others have filled.
    breaks_limit = outcome in OUT_OF_MEMORY and not event.may_be_transient and job.stage != "ladder"
    if trial.status == "complete" and not breaks_limit:
        # A finished training stands whatever befalls a later job, unless that breaks a limit.
        has_failed = outcome in (*FAILURES, "too_slow")
        return {} if kind == "retrain" else {"cannot_be_timed": has_failed}
    if outcome in FAILURES:
        return {"status": outcome, "cause": event.cause}
    if outcome == "too_slow" and not trial.measurements:
        return {"status": "stopped", "cause": event.cause, "was_too_slow": True}
    return {"status": waiting}


def fingerprint(cause: str) -> str:
    """A key for grouping like errors: the cause without its numbers, names and paths."""
    return re.sub(r"[\d.]+(?:[KMG]iB)?|'.*?'|\[.*?\]|/\S+", "", cause)
