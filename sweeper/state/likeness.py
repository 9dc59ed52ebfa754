"""What makes the scores or the times of two sweeps incomparable."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from sweeper.base.record import updated
from sweeper.config.command import Command
from sweeper.config.spec import UNLISTED, SweepSpec

Aspect = Literal["task", "code", "metric", "data", "split", "seed"]


def spec_differences(
    one: SweepSpec, code: Mapping[str, str], other: SweepSpec, other_code: Mapping[str, str]
) -> list[Aspect]:
    """In what two sweeps differ, besides their spaces, fidelities and hardware.

    `code` holds the digests of the user's files. Files and data that have only moved are the same.
    """
    is_same_task = bool(one.command and other.command) or one.name == other.name
    is_same_code = sorted(code.values()) == sorted(other_code.values())
    is_same_code &= without_folder(one.command) == without_folder(other.command)
    has_same_items = one.data.fingerprint == other.data.fingerprint
    if UNLISTED in (one.data.layout, other.data.layout):  # only its place tells such data apart
        has_same_items &= _may_be_one(_data_place(one), _data_place(other))
    is_resplit = not has_same_items and one.seed != other.seed and _has_same_counts(one, other)
    found: dict[Aspect, bool] = {
        "task": not is_same_task,
        "code": is_same_task and not is_same_code,
        "metric": (one.metric_name, one.goal) != (other.metric_name, other.goal),
        "data": not (has_same_items or is_resplit) or one.data.options != other.data.options,
        "split": is_resplit,
        "seed": one.seed != other.seed,
    }
    return [aspect for aspect, differs in found.items() if differs]


def without_folder(command: Command | None) -> Command | None:
    """A command without its place, which can be spelt in several ways."""
    return command and updated(command, folder=Path(), config=None)


def _data_place(spec: SweepSpec) -> Path | None:
    return spec.data.path or (spec.command.folder if spec.command else None)


def _may_be_one(place: Path | None, other: Path | None) -> bool:
    """Whether two folders are one, or one of that name has moved."""
    if place is None or other is None:
        return place == other
    has_moved = place.name == other.name and not (place.exists() and other.exists())
    return has_moved or place.resolve() == other.resolve()


def _has_same_counts(one: SweepSpec, other: SweepSpec) -> bool:
    facts = [(it.path, it.classes, it.train + it.val) for it in (one.data, other.data)]
    return facts[0] == facts[1]
