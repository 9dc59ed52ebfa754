"""What a data layout returns: clips as the data set lists them, before any file is opened."""

from dataclasses import dataclass

from sweeper.data.layouts.lists import ListedItem


@dataclass(frozen=True)
class Span:
    """Part of a longer video. The start is included and the end is not."""

    start: float
    end: float | None
    in_seconds: bool

    def __str__(self) -> str:
        end = "end" if self.end is None else f"{self.end:.10g}"
        return f"[{self.start:.10g}:{end}{'s' if self.in_seconds else ''}]"


@dataclass(frozen=True)
class ListedClip(ListedItem):
    """A listed video, or a span of one."""

    span: Span | None = None


@dataclass(frozen=True)
class Listing:
    """A data set's clips, with the name of its layout for the user."""

    layout: str
    clips: list[ListedClip]
