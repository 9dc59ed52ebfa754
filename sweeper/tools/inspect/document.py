"""The document of `sweeper inspect --json`. docs/reference.md explains its keys."""

from typing import TypedDict

from sweeper.data.index import Split
from sweeper.tools.inspect.run import Inspection


class InspectionDocument(TypedDict):
    """How a data set was read, and what it holds."""

    layout: str
    demo_data: bool
    classes: list[str]
    train: int
    val: int
    counted: str
    per_class: dict[str, dict[Split, int]]
    reading: list[str]
    problems: list[str]
    skipped: dict[str, str]
    contact_sheet: str | None
    fingerprint: str


def inspection_document(inspection: Inspection) -> InspectionDocument:
    """The inspection as plain data."""
    data = inspection.data
    train, val = data.class_counts("train"), data.class_counts("val")
    return {
        "layout": data.layout,
        "demo_data": inspection.path is None,
        "classes": list(data.classes),
        "train": len(data.train),
        "val": len(data.val),
        "counted": data.counted,
        "per_class": {name: {"train": train[name], "val": val[name]} for name in data.classes},
        "reading": list(data.reading),
        "problems": list(data.problems),
        "skipped": dict(data.skipped),
        "contact_sheet": str(inspection.sheet) if inspection.sheet else None,
        "fingerprint": data.fingerprint(),
    }
