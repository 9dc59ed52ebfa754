"""What the way in which a job ended means for its trial."""

import re
from typing import Any

from sweeper.core.events import JobEnded, JobKind
from sweeper.core.trial import FAILURES, OUT_OF_MEMORY, Trial


def status_after(trial: Trial, kind: JobKind, event: JobEnded) -> dict[str, Any]:
    """The trial's fields that change."""
    if trial.has_failed or trial.was_dropped:  # by another job, or as it ran
        return {}
    outcome = event.outcome
    waiting = "probed" if trial.readings and not trial.curve and kind != "train" else "paused"
    if trial.status == "complete":
        waiting = "complete"
    if event.may_be_transient and not trial.was_retried:
        return {"status": waiting, "was_retried": True}
    if trial.status == "complete" and (outcome not in OUT_OF_MEMORY or event.may_be_transient):
        # A finished training stands whatever befalls a later job, unless that breaks a limit.
        has_failed = outcome in (*FAILURES, "too_slow")
        return {} if kind == "retrain" else {"cannot_be_timed": has_failed}
    if outcome in FAILURES:
        return {"status": outcome, "cause": event.cause}
    if outcome == "too_slow" and not trial.readings:
        return {"status": "stopped", "cause": event.cause, "was_too_slow": True}
    return {"status": waiting}


def kind_of_cause(cause: str) -> str:
    """Equal for causes that differ only in their numbers, names and paths."""
    return re.sub(r"[\d.]+(?:[KMG]iB)?|'.*?'|\[.*?\]|/\S+", "", cause)
