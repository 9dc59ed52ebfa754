"""Renewing a run's name, colour and description without losing what the user put there."""

import hashlib
import html
import re
from collections.abc import Iterable, Mapping

from sweeper.tracking.labels import RUN_COLOURS

_NAME_TAG, _COLOUR_TAG, _TEXT_TAG = "mlflow.runName", "mlflow.runColor", "mlflow.note.content"
_OUR_LINES = "mlflow.note.sweeperLines"  # the UI hides tags that begin with `mlflow.`
_MOST_CHARS = 8000  # that MLflow takes in a description
_SHORTEST_SENTENCE = 30
_OUR_NAME = re.compile(
    r"((pick|front|unconfirmed|overruled), )?(trial \d+|baseline|stand-in)"
    r"(: (?P<knobs>.*?))?( \(demo data\))?"
)
_FRONT_ROW = re.compile(
    r"\| (Run \|  \|.*Epoch|(--- \| ){3}---|(trial \d+|baseline)(: [^|]*)?( \| [^|]*){3}) \|"
)


def name_tags(name: str, colour: str, tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that give a trial's run this name and colour, unless the user chose others."""
    renewed = {} if _is_renamed(name, tags) else {_NAME_TAG: name}
    return renewed if _is_recoloured(tags) else renewed | {_COLOUR_TAG: colour}


def is_edited(name: str, tags: Mapping[str, str]) -> bool:
    """Whether the user has renamed, coloured, described or tagged the run of a trial."""
    return has_additions(tags) or _is_renamed(name, tags) or _is_recoloured(tags)


def has_additions(tags: Mapping[str, str]) -> bool:
    """Whether a run has a description, or a tag of the user's."""
    return _TEXT_TAG in tags or any(not tag.startswith(("mlflow.", "sweeper.")) for tag in tags)


def description_tags(
    our_text: str, tags: Mapping[str, str], also_ours: Iterable[str] = ()
) -> dict[str, str]:
    """The tags that renew our part of a run's description. What the user typed there stays."""
    ours = [_digest(line) for line in our_text.splitlines() if line.strip()]
    known = {*ours, *tags.get(_OUR_LINES, "").split(), *map(_digest, also_ours)}
    lines = tags.get(_TEXT_TAG, "").splitlines()
    typed = "\n".join(line for line in lines if _digest(line) not in known).strip("\n")
    paragraphs = our_text.split("\n\n")
    while len(text := "\n\n".join(filter(None, [*paragraphs, typed]))) > _MOST_CHARS and paragraphs:
        paragraphs.pop()
    return {_TEXT_TAG: text, _OUR_LINES: " ".join(ours)}


def has_unmarked_summary(tags: Mapping[str, str]) -> bool:
    """Whether a sweep's description was written without a record of which lines are ours."""
    return _TEXT_TAG in tags and _OUR_LINES not in tags


def summary_lines(tags: Mapping[str, str], page: str) -> list[str]:
    """Our lines in such a description: the front's table, and what the run's report says too."""
    said = _letters(re.sub(r"<[^>]*>", "", page.partition("<body")[2].partition("<script")[0]))
    return [
        line
        for line in tags[_TEXT_TAG].splitlines()
        if _FRONT_ROW.fullmatch(line)
        or (len(line) >= _SHORTEST_SENTENCE and (letters := _letters(line)) and letters in said)
    ]


def _is_renamed(name: str, tags: Mapping[str, str]) -> bool:
    """A trial's role may change, but not the knobs in its name."""
    ours, present = _OUR_NAME.fullmatch(name), _OUR_NAME.fullmatch(tags.get(_NAME_TAG, name))
    return not (ours and present and ours["knobs"] == present["knobs"])


def _is_recoloured(tags: Mapping[str, str]) -> bool:
    return _COLOUR_TAG in tags and tags[_COLOUR_TAG] not in RUN_COLOURS.values()


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", html.unescape(text))


def _digest(line: str) -> str:
    return hashlib.sha256(line.strip().encode()).hexdigest()[:8]
