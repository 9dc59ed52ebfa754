"""What a data layout returns: clips as the data set lists them, before any file is opened."""

from dataclasses import dataclass

from sweeper.data.layouts.lists import ListedItem

from .spans import Span


@dataclass(frozen=True)
class ListedClip(ListedItem):
    """A listed video, or a span of one."""

    span: Span | None = None


@dataclass(frozen=True)
class Listing:
    """A data set's clips, with the name of its layout for the user."""

    layout: str
    clips: list[ListedClip]
    groups: str = "the `group` column"  # where the clips' own groups come from
