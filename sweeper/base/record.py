"""The base of everything that is stored or sent to another process."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

__all__ = ["Record", "updated"]


class Record(BaseModel):
    """A frozen, validated value. A renamed field keeps its stored spelling as its alias."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True
    )


if TYPE_CHECKING:  # mypy checks the names and types of this function's keywords, and no other's
    from dataclasses import replace as updated
else:

    def updated(record, /, **changes):
        """A copy of a record with some of its fields changed."""
        return record.model_copy(update=changes)
