"""Runs an ONNX file from `sweeper export`, with the preprocessing that its model was scored with.

    pip install onnxruntime numpy pillow av  # and simplejpeg, for cache_format=jpeg
    python THIS_FILE model.onnx FILE...

It prints a line of JSON for each image, video or folder of frames. In your own program, call
`Model("model.onnx").predict(path)`. The classes and settings come from the file's metadata.
"""

from __future__ import annotations

import json
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]
Settings = dict[str, Any]

# Pillow's transposition for each EXIF orientation. From 5 on they swap width and height.
TURNS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))


class Model:
    """An exported model with its class names and its preprocessing."""

    def __init__(self, path: str | Path) -> None:
        self.session = open_session(str(path))
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.classes = json.loads(metadata["classes"])
        self.settings = json.loads(metadata["preprocessing"])

    def predict(self, path: str | Path) -> dict[str, Any]:
        """A `label` and its `score`, `boxes` in the picture's pixels, or a `mask` of classes."""
        pixels, size = preprocess(Path(path), self.settings)
        names = [output.name for output in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, {"pixels": pixels[None]}), strict=True))
        if "logits" in outputs:
            return {"mask": mask_of(outputs["logits"][0], size)}
        if "boxes" in outputs:
            corners = (outputs["boxes"] * [*size, *size]).tolist()
            found = zip(outputs["labels"], outputs["scores"].tolist(), corners, strict=True)
            boxes = [
                {"label": self.classes[number], "score": score, "box": box}
                for number, score, box in found
            ]
            return {"boxes": boxes}
        scores = outputs["scores"][0]
        return {"label": self.classes[scores.argmax()], "score": float(scores.max())}


def open_session(model: str | bytes) -> Any:
    """Load a model, on a GPU if onnxruntime-gpu is installed."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it must be set before the import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    wanted = ("CUDAExecutionProvider", "CPUExecutionProvider")
    providers = [it for it in wanted if it in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(model, providers=providers)


def preprocess(path: Path, settings: Settings) -> tuple[Array, tuple[int, int]]:
    """One sample of the input `pixels`, and the original's width and height."""
    if "frames" not in settings:
        pixels, size = read_image(path, settings, settings["applies_exif"])
        return finished(pixels, settings), size
    frames = (read_frame_folder if path.is_dir() else read_video)(path, settings)
    return np.stack([finished(pixels, settings) for pixels, _ in frames]), frames[0][1]


def finished(pixels: Array, settings: Settings) -> Array:
    """The steps after resizing."""
    if settings["jpeg_quality"]:
        pixels = through_jpeg(pixels, settings["jpeg_quality"])
    if crop := settings.get("centre_crop"):
        top, left = ((side - crop) // 2 for side in pixels.shape[:2])
        pixels = pixels[top : top + crop, left : left + crop]
    return np.ascontiguousarray(pixels)


def read_image(
    path: Path, settings: Settings, applies_exif: bool, white: float | None = None
) -> tuple[Array, tuple[int, int]]:
    """An image as resized RGB, and its own size."""
    with Image.open(path) as opened:
        has_exif = applies_exif and opened.format != "TIFF" and "exif" in opened.info
        orientation = opened.getexif().get(0x0112, 1) if has_exif else 1
        is_on_its_side = orientation in (5, 6, 7, 8)
        stored = opened.size
        size = settings.get("resize")
        if size is None:
            ratios = (min(side / min(stored), settings["longest_ratio"]) for side in stored)
            size = [round(settings["shorter_side"] * ratio) for ratio in ratios]
        elif is_on_its_side:
            size = size[::-1]
        drafted = opened.draft("RGB", (size[0], size[1]))  # a JPEG is decoded smaller
        image: Image.Image = opened
        if image.mode.startswith(("I", "F")):  # grey of more than 8 bits
            white = white or settings["white_level"] or white_of(path)
            levels = np.nan_to_num(np.asarray(image, np.float32)) * (255.999 / white)
            image = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
        image.info.pop("transparency", None)
        box = drafted[1] if drafted else None
        image = image.convert("RGB").resize(size, Image.Resampling.BILINEAR, box, reducing_gap=2.0)
    if orientation in TURNS:
        image = image.transpose(TURNS[orientation])
    return np.asarray(image), stored[::-1] if is_on_its_side else stored


def white_of(path: Path) -> int:
    """For a model that was trained on 8 bits: the top of the fewest bits that hold the image."""
    with Image.open(path) as image:
        brightest = float(np.nan_to_num(np.asarray(image), posinf=0).max())
    return 1 if brightest <= 1 else (1 << max(8, math.ceil(math.log2(brightest + 1)))) - 1


def frame_numbers(total: int, count: int, step: int | None, kept: int | None) -> list[int]:
    """The frames of the clip: the middle of each equal part, or a run from the video's middle."""

    def spread(frames: list[int], count: int) -> list[int]:
        return [frames[(2 * part + 1) * len(frames) // (2 * count)] for part in range(count)]

    frames = list(range(total))
    kept = kept if kept and total > kept else None
    if step is None:
        return spread(spread(frames, kept) if kept else frames, count)
    if kept:
        frames = frames[::step]
        frames = frames[max(0, len(frames) - kept) // 2 :][:kept]
        start, step = max(0, len(frames) - count) // 2, 1
    else:
        start = max(0, total - count * step + 1) // 2
    return [frames[(start + place * step) % len(frames)] for place in range(count)]


def read_video(path: Path, settings: Settings) -> list[tuple[Array, tuple[int, int]]]:
    """The clip's frames, upright and resized. The video is decoded twice, first to count them."""
    import av

    def decoded() -> Iterator[av.VideoFrame]:
        with av.open(f"file:{path}", container_options={"protocol_whitelist": "file"}) as video:
            for packet in video.demux(video=0):
                try:
                    yield from packet.decode()
                except av.InvalidDataError:
                    continue

    if not (total := sum(1 for _ in decoded())):
        raise ValueError("no frame can be decoded")
    wanted, frames = frame_numbers(total, **settings["frames"]), {}
    for number, frame in enumerate(decoded()):
        if number in wanted:
            turns = round(frame.rotation / 90)
            width, height = settings["resize"][::-1] if turns % 2 else settings["resize"]
            pixels = frame.reformat(width, height, "rgb24", interpolation="AREA").to_ndarray()
            size = (frame.height, frame.width) if turns % 2 else (frame.width, frame.height)
            frames[number] = np.rot90(pixels, turns), size
    return [frames[number] for number in wanted]


def read_frame_folder(path: Path, settings: Settings) -> list[tuple[Array, tuple[int, int]]]:
    """The clip's frames, from the images of a folder or of its `rgb`, in the order of counting."""
    inner, _, pattern = (settings["frame_pattern"] or "").rpartition("/")
    folder = path / (inner or "rgb") if inner or (path / "rgb").is_dir() else path
    suffixes = Image.registered_extensions()
    names = [it.name for it in folder.iterdir() if it.suffix.lower() in suffixes]
    names = [it for it in names if fnmatchcase(it, pattern or "*") and not it.startswith(".")]
    series = Counter(re.sub("[0-9]+", "*", name) for name in names)
    if not names or (not pattern and len(series) > 1 and max(series.values()) > 1):
        raise ValueError("the folder must hold one series of numbered frames, and no other image")

    def counting_order(name: str) -> list[Any]:
        parts = re.split("([0-9]+)", name.lower())
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    names.sort(key=counting_order)
    white = settings["white_level"] or white_of(folder / names[len(names) // 2])
    wanted = frame_numbers(len(names), **settings["frames"])
    return [read_image(folder / names[number], settings, False, white) for number in wanted]


def through_jpeg(pixels: Array, quality: int) -> Array:
    """Compress and decode, as training's cache did. Pillow's JPEG would give other pixels."""
    import simplejpeg

    content = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, "RGB", "420")
    return np.asarray(simplejpeg.decode_jpeg(content, "RGB", fastupsample=True))


def mask_of(logits: Array, size: tuple[int, int]) -> Array:
    """Each pixel's class number, from logits that are stretched bilinearly to the picture."""

    def stretched_rows(plane: Array, count: int) -> Array:
        places = ((np.arange(count) + 0.5) * len(plane) / count - 0.5).clip(0, len(plane) - 1)
        low = places.astype(int)
        share = (places - low).astype(np.float32)[:, None]
        rows: Array = plane[low] * (1 - share) + plane[(low + 1).clip(max=len(plane) - 1)] * share
        return rows

    mask, best = np.zeros(size[::-1], np.uint8), np.full(size[::-1], -np.inf, np.float32)
    for number, plane in enumerate(logits):  # one at a time, as all could take gigabytes
        scores = stretched_rows(stretched_rows(plane.T, size[0]).T, size[1])
        mask[scores > best], best = number, np.maximum(scores, best)
    return mask


def save_mask(mask: Array, stem: str) -> str:
    """Write class numbers as a grey PNG in the current folder, under a name that is free."""
    name, number = f"{stem}.predicted-mask.png", 1
    while os.path.lexists(name):
        number += 1
        name = f"{stem}-{number}.predicted-mask.png"
    Image.fromarray(mask).save(name)
    return name


def main(arguments: list[str]) -> int:
    if len(arguments) < 2:
        print(__doc__, file=sys.stderr)
        return 2
    model, exit_code = Model(arguments[0]), 0
    for path in arguments[1:]:
        try:
            prediction = model.predict(path)
            if "mask" in prediction:
                prediction["mask"] = save_mask(prediction["mask"], Path(path).stem)
            print(json.dumps({"path": path, **prediction}))
        except Exception as error:  # one bad file must not lose the others
            print(f"{path}: {error}", file=sys.stderr)
            exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
