"""The results of `predict` and `export`, as text or as JSON."""

from __future__ import annotations

import shlex
from collections import Counter
from typing import TYPE_CHECKING

from sweeper.base.text import some_of
from sweeper.cli.terminal import Terminal

if TYPE_CHECKING:  # each loads libraries that the other does not need
    from sweeper.tools.export.run import ExportDocument
    from sweeper.tools.predict.document import PredictDocument, PredictionDocument

_MOST_CLASSES = 5
_NEEDED_FOR = {"frames": "av", "jpeg_quality": "simplejpeg"}  # by step of the preprocessing


def describe_prediction(prediction: PredictionDocument, least_score: float) -> str:
    """One file's line."""
    if "boxes" in prediction:
        counts = Counter(box["label"] for box in prediction["boxes"] if box["score"] >= least_score)
        parts = [f"{count} × {label}" for label, count in counts.most_common()]
        parts = parts or [f"no box with a score of {least_score:g} or more"]
    elif "shares" in prediction:
        parts = [f"{label} {share:.1%}" for label, share in prediction["shares"].items()]
    else:
        parts = [f"{prediction['label']} ({prediction['score']:.2f})"]
    return f"{prediction['path']}: {some_of(parts, _MOST_CLASSES)}"


def print_predictions(out: Terminal, result: PredictDocument) -> None:
    """What follows the files' own lines."""
    out.json(result)
    for failure in result["failed"]:
        out.line(f"Failed: {failure['path']}: {failure['reason']}.", "yellow")
    if result["folder"]:
        has_masks = any("mask" in prediction for prediction in result["predictions"])
        out.line(f"{'Masks and pictures' if has_masks else 'Pictures'}: {result['folder']}")


def print_export(out: Terminal, result: ExportDocument) -> None:
    """Says what the file takes and gives, and how to run it."""
    if out.as_json:
        out.json(result)
        return
    port = result["input"]
    out.line(f"Wrote {result['path']}. Its outputs match torch's under onnxruntime.", "bold")
    out.line(f"Input `{port['name']}`: {port['dtype']} [{', '.join(map(str, port['shape']))}]")
    for name, meaning in result["outputs"].items():
        out.prose(f"Output `{name}` {meaning}")
    if result["script"]:
        out.line("To run it without sweeper, with the preprocessing that it was scored with:")
        settings, packages = result["preprocessing"] or {}, ["onnxruntime", "numpy", "pillow"]
        packages += [name for key, name in _NEEDED_FOR.items() if settings.get(key)]
        out.line(f"  pip install {' '.join(packages)}")
        out.line(f"  {shlex.join(['python', result['script'], result['path']])} FILE...")
    else:
        out.prose("Your task's own code prepares this input, so do what its validation does.")
