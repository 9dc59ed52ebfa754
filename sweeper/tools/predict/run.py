"""Predicting on files, a batch at a time, so that one bad file loses no other result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import torch

from sweeper.base.errors import BadInputError
from sweeper.data.index import DataRequest
from sweeper.data.layouts.opening import open_each
from sweeper.data.layouts.tree import FileTree
from sweeper.data.media.source import Source, UnreadableError
from sweeper.tools.predict.document import FailureDocument, PredictDocument, PredictionDocument
from sweeper.tools.predict.pictures import PictureFolder, drawn, mask_image
from sweeper.training.custom.containers import mapped
from sweeper.training.inference.predictor import Detections, Mask, Prediction, Predictor
from sweeper.training.precision import autocast_dtype, autocast_to, set_up_layers
from sweeper.training.user_errors import user_code
from sweeper.workload.observer import Observer
from sweeper.workload.trained_model import Sample, TrainedModel, batch_of

SHOWN_SCORE = 0.25  # the least of a box that is drawn or counted, unless another is asked for
_LARGEST_BATCH = 16  # the model may have been trained on a far larger machine
_LISTED_CLASSES = 5
_FILE_ERRORS = (UnreadableError, OSError, av.FFmpegError)


@dataclass(frozen=True)
class PredictRequest:
    """The arguments of `sweeper predict`."""

    model: Path
    files: Sequence[Path]
    out: Path | None = None
    min_score: float | None = None
    on_cpu: bool = False
    data: Path | None = None

    @property
    def shown_score(self) -> float:
        return SHOWN_SCORE if self.min_score is None else self.min_score


def predict(
    request: PredictRequest,
    observer: Observer,
    on_prediction: Callable[[PredictionDocument], None] | None = None,
) -> PredictDocument:
    """Predict on every file that can be read. The others are listed under `failed`.

    `on_prediction` hears of each result as it comes, in place of a count for the observer.
    """
    model = TrainedModel(request.model, request.data, observer)
    if (predictor := model.predictor) is None:
        raise BadInputError(
            f"{type(model.task).__name__} loads its own samples, so sweeper cannot make one from a "
            f"file. Load {model.folder.weights} into its model, or run `sweeper export`."
        )
    if request.out and request.out.exists() and not request.out.is_dir():
        raise BadInputError(f"--out names a folder, and {request.out} is a file.")
    failed: list[FailureDocument] = []
    names = _find_inputs(request.files, predictor, failed)
    device = torch.device("cuda" if not request.on_cpu and torch.cuda.is_available() else "cpu")
    pictures, documents = PictureFolder(request.out), []
    for path, source, prediction in _predictions(model, [*names], device, failed):
        document = _described(path, source, prediction, model.classes, request.min_score or 0)
        try:
            if request.out or predictor.gives != "label":
                picture = drawn(source, prediction, model.classes, request.shown_score)
                mask = mask_image(prediction) if isinstance(prediction, Mask) else None
                saved = pictures.save(names[path], picture, mask)
                document["picture"] = str(saved[0])
                if mask:
                    document["mask"] = str(saved[1])
        except _FILE_ERRORS as error:
            reason = f"its picture cannot be saved: {_reason(error)}. Pass another --out"
            failed.append({"path": str(path), "reason": reason})
        documents.append(document)
        if on_prediction:
            on_prediction(document)
        else:
            observer.working(f"predicting: {len(documents):,} of {len(names):,}")
    return {
        "model": str(model.folder.path),
        "task": model.config.task,
        "classes": model.classes,
        "device": device.type,
        "folder": str(pictures.path) if pictures.path else None,
        "predictions": documents,
        "failed": failed,
    }


def _find_inputs(
    given: Sequence[Path], predictor: Predictor, failed: list[FailureDocument]
) -> dict[Path, Path]:
    """Each input once, with the name for its pictures: its path from the folder that was given."""
    names: dict[Path, Path] = {}
    for path in given:
        try:
            found = [path]
            if path.is_dir():
                files = FileTree(DataRequest(path)).files
                found = predictor.inputs_among(path, files)
                found += predictor.rarer_inputs(files, found)
            if not found:
                raise UnreadableError(f"the folder holds no {predictor.takes}s")
        except (BadInputError, *_FILE_ERRORS) as error:
            failed.append({"path": str(path), "reason": _reason(error)})
            continue
        for one in found:
            name = Path(one.absolute().name) if one == path else one.relative_to(path)
            names.setdefault(one, name)
    return names


def _predictions(
    model: TrainedModel, paths: list[Path], device: torch.device, failed: list[FailureDocument]
) -> Iterator[tuple[Path, Source, Prediction]]:
    """Run the model as validation does, in its precision."""
    assert model.predictor is not None
    network, dtype = model.network().to(device), autocast_dtype(device, bool(model.knobs["amp"]))
    set_up_layers(network, model.knobs, device, dtype)

    def load(path: Path) -> Sample | str:
        try:
            return model.sample(path)
        except _FILE_ERRORS as error:
            return _reason(error)

    size = min(int(model.knobs["batch_size"]), _LARGEST_BATCH)
    for start in range(0, len(paths), size):
        batch, samples = paths[start : start + size], {}
        with user_code(f"predicting with {type(model.task).__name__}"):
            for path, loaded in zip(batch, open_each(load, batch, lambda *_: None), strict=True):
                if isinstance(loaded, Sample):
                    samples[path] = loaded
                else:
                    failed.append({"path": str(path), "reason": loaded})
            if not samples:
                continue
            sources = [sample.source for sample in samples.values()]
            inputs = batch_of([sample.inputs for sample in samples.values()])
            with torch.no_grad(), autocast_to(device, dtype):
                outputs = network(mapped(inputs, lambda tensor: tensor.to(device)))
            found = model.predictor.predictions(outputs, [source.size for source in sources])
        yield from zip(samples, sources, found, strict=True)


def _described(
    path: Path, source: Source, prediction: Prediction, classes: Sequence[str], least_score: float
) -> PredictionDocument:
    width, height = source.size
    document = PredictionDocument(path=str(path), width=width, height=height, picture=None)
    if isinstance(prediction, Detections):
        document["boxes"] = [
            {"label": classes[int(kind)], "score": score, "box": corners}
            for *corners, kind, score in prediction.rows.tolist()
            if score >= least_score
        ]
    elif isinstance(prediction, Mask):
        shares = np.bincount(prediction.numbers.ravel()) / prediction.numbers.size
        order = np.argsort(-shares, kind="stable")
        document["shares"] = {classes[it]: float(shares[it]) for it in order if shares[it]}
    else:
        order = np.argsort(-prediction.by_class, kind="stable")[:_LISTED_CLASSES]
        document["label"] = classes[order[0]]
        document["score"] = float(prediction.by_class[order[0]])
        document["scores"] = {classes[it]: float(prediction.by_class[it]) for it in order}
    return document


def _reason(error: Exception) -> str:
    cause = getattr(error, "strerror", None)
    return str(cause).lower() if cause else str(error).rstrip(".")
