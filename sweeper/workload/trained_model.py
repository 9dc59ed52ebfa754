"""The model in a folder that `sweeper train` wrote, and new files as its validation read them."""

import json
import threading
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text
from sweeper.config.options import CacheSettings
from sweeper.config.sweep_file import parse_assignments
from sweeper.data.cache.reader import PixelReader
from sweeper.data.index import DataIndex
from sweeper.data.kept_index import NOTHING_KEPT
from sweeper.data.media.frames import FrameFolder
from sweeper.data.media.image_file import ImageFile
from sweeper.data.media.images import white_level
from sweeper.data.media.source import Source, UnreadableError
from sweeper.store.training_folder import FORMAT, TrainingFolder
from sweeper.training.collation import Collator
from sweeper.training.inference.decoding import Decoding, decoding_of, has_deep_pixels
from sweeper.training.knobs import stores_jpeg
from sweeper.training.task import Task
from sweeper.training.user_errors import user_code
from sweeper.workload.data import read_data
from sweeper.workload.loading import has_command, read_config, stored_fingerprint
from sweeper.workload.observer import Observer

_LARGEST_RESULT_BYTES = 2**26
NO_PICTURE = ImageFile(Path(), 1, (1, 1), 0, "", "", "RGB", 1)


@dataclass(frozen=True)
class Sample:
    """A file, with the model's input for it."""

    source: Source
    inputs: Any


class TrainedModel:
    """A finished training's task, knobs, classes and weights. It needs its data only if its task
    has no `predictor`, or if its folder is too old to say how that data was decoded."""

    def __init__(self, path: Path, moved_data: Path | None, observer: Observer) -> None:
        self.folder = _finished_folder(path)
        self._result = _read_result(self.folder)
        no_knobs = parse_assignments("--set", ())
        task, self.config = read_config(self.folder.config, CacheSettings(), no_knobs)
        assert isinstance(task, Task)
        self.task, self.knobs = task, self.config.knobs
        self.classes: list[str] = self._result["classes"]
        self.predictor = task.predictor(self.knobs, self.classes)
        self.frames_pattern = str(self.config.data_options.get("frames") or "") or None
        self._data_path, self._observer = moved_data or self.config.data, observer
        self._lock, self._has_looked = threading.Lock(), False
        self._decoding: Decoding | None = None

    def training_data(self) -> DataIndex[Any]:
        config, on_progress = self.config, self._observer.reading_data
        stored = stored_fingerprint(self.folder.config, config, has_other_data=False)
        options, path = config.data_options, self._data_path
        return read_data(self.task, path, config.split_seed, on_progress, options, None, stored)

    def network(self, data: DataIndex[Any] | None = None) -> nn.Module:
        """The trained model on the CPU, in evaluation mode. `data` is for lack of a predictor."""
        with user_code(f"building the model of {type(self.task).__name__}"):
            network = self.task.build_model(data or self._index_of(NO_PICTURE), self.knobs, None)
        try:
            state = torch.load(self.folder.weights, map_location="cpu", weights_only=True)
        except Exception:  # a damaged file fails in many ways
            raise BadInputError(f"{self.folder.weights} is damaged. Copy it again.") from None
        try:
            network.load_state_dict(state)
        except (RuntimeError, TypeError):
            raise BadInputError(
                f"{self.folder.weights} does not fit the model of config.yaml and result.json. "
                "One of them, or the task's code, has changed since the training."
            ) from None
        return network.eval()

    def sample(self, path: Path) -> Sample:
        """Load a file through the task's validation samples, or raise UnreadableError."""
        assert self.predictor is not None
        source = self._as_in_training(self.predictor.open(path, self.frames_pattern))
        reader = PixelReader(is_jpeg=stores_jpeg(self.knobs))
        samples = self.task.samples(self._index_of(source), self.knobs, "val", reader)
        return Sample(source, samples.load(0, np.random.default_rng(0))[0])

    def decoding(self) -> Decoding | None:
        """How the training data was decoded. None if neither the folder nor the data tells."""
        with self._lock:
            if not self._has_looked:
                self._decoding, self._has_looked = self._find_decoding(), True
            return self._decoding

    def _find_decoding(self) -> Decoding | None:
        keys = [field.name for field in fields(Decoding)]
        if stored := {key: self._result[key] for key in keys if key in self._result}:
            return Decoding(**stored)
        if self.config.is_demo:
            return Decoding()
        try:
            return decoding_of(self.training_data())
        except BadInputError as error:
            self._observer.note(
                f"{self.folder.result} does not say how 16-bit and EXIF-rotated images were read, "
                f"and the training data cannot tell: {error} Pass --data, or add the level of "
                'white to that file, such as "white_level": 4095. Images are turned upright.'
            )
            return None

    def _as_in_training(self, source: Source) -> Source:
        if isinstance(source, ImageFile | FrameFolder) and has_deep_pixels(source):
            if (decoding := self.decoding()) is None:
                raise UnreadableError("it has more than 8 bits, and the level of white is unknown")
            middle = source.files([source.frames // 2])
            source = source.with_white(decoding.white_level or white_level(middle, NOTHING_KEPT))
        if isinstance(source, ImageFile) and source.orientation > 1:
            decoding = self.decoding()
            return source.as_stored() if decoding and not decoding.applies_exif else source
        return source

    def _index_of(self, source: Source) -> DataIndex[Any]:
        assert self.predictor is not None
        items = [self.predictor.item(source)]
        return DataIndex("new files", items, items, all_classes=self.classes)


def batch_of(inputs: list[Any]) -> Any:
    """Samples' inputs as one batch."""
    collator = Collator()
    collator.start(len(inputs))
    for one in inputs:
        collator.add(one, 0)
    return collator.finish()[0]


def _finished_folder(path: Path) -> TrainingFolder:
    """`path` may also be the weights' file."""
    if not path.exists():
        raise BadInputError(f"{path} does not exist. MODEL is the folder that `train` wrote.")
    folder = TrainingFolder(path.parent if path.name == "weights.pt" else path)
    if not folder.config.is_file():
        inner = [it.parent for it in sorted(path.glob("*/weights.pt"))]
        advice = "`sweeper train SWEEP` writes one"
        if inner:
            advice = f"Name one of these: {', '.join(map(str, inner))}"
        elif (path / "journal.db").exists():
            advice = f"A sweep keeps no weights, so run `sweeper train {path}` first"
        raise BadInputError(f"{path} is not a folder that `train` wrote. {advice}.")
    if has_command(str(folder.config)):
        raise BadInputError(
            f"{path} was trained by your own command, whose model sweeper cannot load. "
            f"What it saved is in {folder.outputs(0)}."
        )
    if missing := [it.name for it in (folder.weights, folder.result) if not it.is_file()]:
        raise BadInputError(
            f"{folder.path} has no {missing[0]}. If its training was stopped, the same "
            "`sweeper train` command finishes it; if it was copied, copy the whole folder."
        )
    return folder


def _read_result(folder: TrainingFolder) -> dict[str, Any]:
    path = folder.result
    try:
        result = json.loads(read_text(path, _LARGEST_RESULT_BYTES))
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"{path} is not valid JSON: {error}.") from None
    classes = result.get("classes") if isinstance(result, dict) else None
    if not (classes and isinstance(classes, list) and all(isinstance(it, str) for it in classes)):
        raise BadInputError(f"{path} has no list of `classes`.")
    if result.get("format", FORMAT) != FORMAT:
        raise BadInputError(f"{path} is from a newer sweeper. Upgrade to use it.")
    white = result.get("white_level")
    if white is not None and not (type(white) in (int, float) and 0 < white < float("inf")):
        raise BadInputError(f"{path}: `white_level` must be a positive number, or null.")
    if not isinstance(result.get("applies_exif", True), bool):
        raise BadInputError(f"{path}: `applies_exif` must be true or false.")
    return dict(result)
