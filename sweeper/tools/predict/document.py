"""The keys of `sweeper predict --json`, which docs/reference.md explains."""

from typing import NotRequired, TypedDict


class BoxDocument(TypedDict):
    """One object."""

    label: str
    score: float
    box: list[float]  # left, top, right and bottom, in the picture's pixels


class PredictionDocument(TypedDict):
    """What the model says of one file: a label, boxes or a mask."""

    path: str
    width: int
    height: int
    label: NotRequired[str]
    score: NotRequired[float]
    scores: NotRequired[dict[str, float]]  # of the likeliest classes, the highest first
    boxes: NotRequired[list[BoxDocument]]
    mask: NotRequired[str]
    shares: NotRequired[dict[str, float]]  # of the pixels, the largest first
    picture: str | None


class FailureDocument(TypedDict):
    """A file that gave no prediction."""

    path: str
    reason: str


class PredictDocument(TypedDict):
    """The result of one `sweeper predict`."""

    model: str
    task: str
    classes: list[str]
    device: str
    folder: str | None  # of the pictures and masks
    predictions: list[PredictionDocument]
    failed: list[FailureDocument]
