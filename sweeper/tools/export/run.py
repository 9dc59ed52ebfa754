"""Exporting a trained model, and checking the file against torch before it is written."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from sweeper import __version__
from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.files import scratch_folder, write_file
from sweeper.data.cache.reader import PixelReader
from sweeper.tools.export import run_onnx
from sweeper.tools.export.graph import to_onnx, with_tail
from sweeper.tools.export.preprocessing import settings_of, write_test_files
from sweeper.training.custom.containers import tensors_in
from sweeper.training.inference.predictor import Arrays, Predictor, are_close
from sweeper.training.knobs import stores_jpeg
from sweeper.training.user_errors import user_code
from sweeper.workload.observer import Observer
from sweeper.workload.trained_model import TrainedModel, batch_of

_CHECKED_SAMPLES = 3


class PortDocument(TypedDict):
    """The graph's input."""

    name: str
    dtype: str
    shape: list[int | str]


class ExportDocument(TypedDict):
    """The keys of `sweeper export --json`."""

    path: str
    script: str | None  # None, like `preprocessing`, if the task's own code prepares its inputs
    task: str
    classes: list[str]
    input: PortDocument
    outputs: dict[str, str]  # what each holds
    preprocessing: dict[str, Any] | None


@dataclass(frozen=True)
class _Export:
    """A graph, with what is needed to check and describe it."""

    graph: onnx.ModelProto
    network: nn.Module
    batch: Tensor
    agrees: Callable[[Any, Arrays], bool]  # the network's outputs with the graph's
    outputs: dict[str, str]
    preprocessing: dict[str, Any] | None = None


def export(path: Path, target: Path, data: Path | None, observer: Observer) -> ExportDocument:
    """Write the ONNX file, and beside it the script that runs it. No file is replaced."""
    if target.is_dir():
        raise BadInputError(f"{target} is a folder. Name a file, as in -o {target / 'model.onnx'}.")
    model = TrainedModel(path, data, observer)
    script, code = target.with_name(f"run_{target.stem}.py"), Path(run_onnx.__file__).read_bytes()
    _refuse_taken(target)
    if not (script.is_file() and script.read_bytes() == code):
        _refuse_taken(script)
    observer.working("exporting")
    made = _with_predictor(model, model.predictor) if model.predictor else _network_alone(model)
    metadata = {"classes": json.dumps(model.classes), "outputs": json.dumps(made.outputs)}
    if made.preprocessing:
        metadata |= {"preprocessing": json.dumps(made.preprocessing), "script": code.decode()}
    onnx.helper.set_model_props(made.graph, metadata)
    made.graph.producer_name, made.graph.producer_version = "sweeper", __version__
    content = made.graph.SerializeToString()
    observer.working("checking the file against torch")
    _check(content, made)
    target.parent.mkdir(parents=True, exist_ok=True)
    write_file(target, content)
    if made.preprocessing:
        write_file(script, code)
    return {
        "path": str(target),
        "script": str(script) if made.preprocessing else None,
        "task": model.config.task,
        "classes": model.classes,
        "input": {
            "name": made.graph.graph.input[0].name,
            "dtype": str(made.batch.numpy().dtype),
            "shape": ["batch", *made.batch.shape[1:]],
        },
        "outputs": made.outputs,
        "preprocessing": made.preprocessing,
    }


def _refuse_taken(path: Path) -> None:
    if os.path.lexists(path):
        raise BadInputError(f"{path} exists already. Remove it, or pass another -o FILE.")


def _with_predictor(model: TrainedModel, predictor: Predictor) -> _Export:
    network, geometry = model.network(), predictor.geometry()
    settings = settings_of(model, geometry) if geometry else None
    with scratch_folder() as scratch:
        paths = list(write_test_files(scratch, predictor.takes))
        with user_code(f"loading a sample of {type(model.task).__name__}"):
            inputs = [model.sample(path).inputs for path in paths]
        batch = _one_tensor(batch_of(inputs))
        # A subclass of a built-in task may load its samples in another way.
        if settings and not all(
            np.array_equal(run_onnx.preprocess(path, settings)[0], pixels)
            for path, pixels in zip(paths, inputs, strict=True)
        ):
            settings = None
    graph = to_onnx(network, predictor.exported, batch[:2], "pixels")
    if predictor.onnx_tail:
        graph = with_tail(graph, predictor.onnx_tail)
    outputs = dict(predictor.onnx_outputs)
    return _Export(graph, network, batch, predictor.agrees_with, outputs, settings)


def _network_alone(model: TrainedModel) -> _Export:
    """For a task that cannot make a sample from a file, so that its data must give the example."""
    data, reader = model.training_data(), PixelReader(is_jpeg=stores_jpeg(model.knobs))
    network, rng = model.network(data), np.random.default_rng(0)
    with user_code(f"loading a sample of {type(model.task).__name__}"):
        samples = model.task.samples(data, model.knobs, "val", reader)
        inputs = [samples.load(index % len(samples), rng)[0] for index in range(_CHECKED_SAMPLES)]
        batch = _one_tensor(batch_of(inputs))

    def named(outputs: Any) -> dict[str, Tensor]:
        return {f"output_{number}": it for number, it in enumerate(tensors_in(outputs))}

    def agrees(outputs: Any, found: Arrays) -> bool:
        return all(are_close(tensor, found[name]) for name, tensor in named(outputs).items())

    graph = to_onnx(network, named, batch[:2], "input")
    outputs = {output.name: "as the model returns it" for output in graph.graph.output}
    return _Export(graph, network, batch, agrees, outputs)


def _one_tensor(batch: Any) -> Tensor:
    if not isinstance(batch, Tensor):
        raise BadInputError(
            f"this model takes a {type(batch).__name__}, and `export` handles one tensor. "
            "Load weights.pt into it, and call torch.onnx.export."
        )
    return batch


def _check(content: bytes, made: _Export) -> None:
    """Run the file on two batch sizes, neither of which it was exported with."""
    for batch in (made.batch, made.batch[:1]):
        try:
            session = run_onnx.open_session(content)
            results = session.run(None, {session.get_inputs()[0].name: batch.numpy()})
        except Exception as error:  # onnxruntime's errors have no common class
            raise SweeperError(f"onnxruntime cannot run the exported model: {error}") from None
        found = {it.name: array for it, array in zip(session.get_outputs(), results, strict=True)}
        with torch.no_grad():
            if not made.agrees(made.network(batch), found):
                raise SweeperError(
                    "the exported model's outputs differ from torch's, so no file was written. "
                    "Does the model draw random numbers in evaluation mode?"
                )
