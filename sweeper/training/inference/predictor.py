"""`Predictor`, the steps around a task's own samples and model. Importing it loads no torch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from sweeper.config.knobs import KnobValues
from sweeper.data.index import Item
from sweeper.data.layouts.image_set import ImageItem
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.image_file import ImageFile, open_image
from sweeper.data.media.source import Size, Source, UnreadableError
from sweeper.data.media.video import VIDEO_SUFFIXES

if TYPE_CHECKING:
    from torch import Tensor

Arrays = Mapping[str, NDArray[Any]]
_TOLERANCE = 2e-3  # of the largest output; float32 sums in another order stay far below it
# A camera saves these beside a JPEG of the same picture.
_CAMERA_IMAGES = frozenset(
    (".heic", ".heif", ".hif", ".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2")
)
_RARER_IMAGES = _CAMERA_IMAGES | {".avif", ".jp2", ".j2k", ".jxl", ".tga", ".pcx", ".exr", ".dcm"}


@dataclass(frozen=True)
class Scores:
    """The probability of each class."""

    by_class: NDArray[np.float32]


@dataclass(frozen=True)
class Detections:
    """Boxes, the surest first: left, top, right and bottom in pixels, class number and score."""

    rows: NDArray[np.float32]


@dataclass(frozen=True)
class Mask:
    """Each pixel's class number, at the picture's own size."""

    numbers: NDArray[np.uint8]


Prediction = Scores | Detections | Mask


class FrameChoice(TypedDict):
    """Which frames of a video make its clip."""

    count: int
    step: int | None  # between consecutive frames; None for one from each equal part
    kept: int | None  # the video is first thinned to so many frames


class Geometry(TypedDict):
    """How a picture is brought to the model's size. `tools/export/run_onnx.py` follows it."""

    resize: NotRequired[Size]
    shorter_side: NotRequired[int]  # in place of `resize`
    longest_ratio: NotRequired[int]  # to the shorter side; a longer picture is squeezed
    centre_crop: NotRequired[int]
    frames: NotRequired[FrameChoice]


class Predictor(ABC):
    """Makes an unlabelled file an item for `Task.samples`, and the model's outputs a prediction."""

    takes: ClassVar[Literal["image", "video"]] = "image"
    gives: ClassVar[Literal["label", "boxes", "mask"]]
    # Formats that training passes over. Here they are tried, and named if they cannot be read.
    rarer_suffixes: ClassVar[frozenset[str]] = _RARER_IMAGES
    # What each output of the ONNX file holds, in words.
    onnx_outputs: ClassVar[Mapping[str, str]]
    # A graph in ONNX's text form that goes on from `exported`, for steps that torch cannot export.
    onnx_tail: ClassVar[str] = ""

    def __init__(self, knobs: KnobValues, classes: Sequence[str]) -> None:
        self.knobs, self.classes = knobs, classes

    def inputs_among(self, folder: Path, files: list[DataFile]) -> list[Path]:
        """What to predict on, of all the files below a folder."""
        return [file.path for file in files if file.is_image]

    def rarer_inputs(self, files: list[DataFile], usual: list[Path]) -> list[Path]:
        """The files in rarer formats, but for a camera's twins of the `usual` inputs."""
        stems = {path.with_suffix("") for path in usual if path.name}
        return [
            file.path
            for file in files
            if file.suffix in self.rarer_suffixes
            and not (file.suffix in _CAMERA_IMAGES and file.path.with_suffix("") in stems)
        ]

    def open(self, path: Path, frames: str | None) -> Source:
        """Open one input, or raise UnreadableError. `frames` is the data option of that name."""
        if path.suffix.lower() in VIDEO_SUFFIXES:
            raise UnreadableError("it is a video, and this model takes images")
        return open_image(path)

    def item(self, source: Source) -> Item:
        """An item of the task for this source. Its labels are placeholders."""
        assert isinstance(source, ImageFile)
        return ImageItem(source.path.name, self.classes[0], "", source)

    @abstractmethod
    def predictions(self, outputs: Any, sizes: Sequence[Size]) -> list[Prediction]:
        """Read a batch's outputs as validation does. `sizes` are the original pictures'."""

    @abstractmethod
    def exported(self, outputs: Any) -> dict[str, Tensor]:
        """The last steps that torch exports with the model, and the names of their results."""

    def geometry(self) -> Geometry | None:
        """What the task's validation samples do to a picture, if it can be said."""
        return None

    def agrees_with(self, outputs: Any, found: Arrays) -> bool:
        """Whether the ONNX file's results for a batch are those of the model's `outputs`."""
        return all(are_close(it, found[name]) for name, it in self.exported(outputs).items())


class LabelPredictor(Predictor):
    """For a model that gives one logit a class."""

    gives = "label"
    onnx_outputs: ClassVar = {"scores": "[batch, classes]: each class's probability"}

    def predictions(self, outputs: Tensor, sizes: Sequence[Size]) -> list[Prediction]:
        return [Scores(row) for row in self.exported(outputs)["scores"].cpu().numpy()]

    def exported(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"scores": outputs.float().softmax(dim=1)}


def are_close(wanted: Tensor, found: NDArray[Any]) -> bool:
    """Whether two results differ by no more than rounding."""
    array = wanted.double().numpy()
    slack = _TOLERANCE * np.abs(array).max(initial=0)
    return array.shape == found.shape and bool(np.allclose(found, array, rtol=0, atol=slack))
