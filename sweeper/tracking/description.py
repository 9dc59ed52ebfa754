"""A run's description in MLflow, which holds our summary and whatever the user types there."""

import hashlib
from collections.abc import Mapping

_TEXT = "mlflow.note.content"
_OUR_LINES = "mlflow.note.sweeperLines"  # the UI hides tags that begin with `mlflow.`
_LONGEST = 8000


def description_tags(summary: str, tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that renew the summary of a run with `tags`. Lines that we did not write stay."""
    ours = [_digest(line) for line in summary.splitlines() if line.strip()]
    known = {*ours, *tags.get(_OUR_LINES, "").split()}
    lines = tags.get(_TEXT, "").splitlines()
    typed = "\n".join(line for line in lines if _digest(line) not in known).strip("\n")
    paragraphs = summary.split("\n\n")
    while len(text := "\n\n".join(filter(None, [*paragraphs, typed]))) > _LONGEST and paragraphs:
        paragraphs.pop()
    return {_TEXT: text, _OUR_LINES: " ".join(ours)}


def _digest(line: str) -> str:
    return hashlib.sha256(line.strip().encode()).hexdigest()[:8]
