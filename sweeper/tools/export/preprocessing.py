"""The preprocessing that stays outside the ONNX graph: its settings, and files to check it on."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from sweeper.data.cache.entry import JPEG_QUALITY
from sweeper.data.media.images import ORIENTATION_TAG
from sweeper.training.inference.decoding import Decoding
from sweeper.training.inference.predictor import Geometry
from sweeper.training.knobs import stores_jpeg
from sweeper.workload.trained_model import TrainedModel

_SIZES = (640, 362), (150, 412), (96, 64)
_FRAME_COUNTS = 67, 40, 5


def settings_of(model: TrainedModel, geometry: Geometry) -> dict[str, Any]:
    """The metadata `preprocessing`, which `run_onnx.py` follows."""
    decoding = model.decoding() or Decoding()
    is_video = "frames" in geometry
    return {
        **geometry,
        "jpeg_quality": JPEG_QUALITY if stores_jpeg(model.knobs) else None,
        "white_level": decoding.white_level,
        **({"frame_pattern": model.frames_pattern} if is_video else {}),
        **({} if is_video else {"applies_exif": decoding.applies_exif}),
    }


def write_test_files(folder: Path, takes: str) -> Iterator[Path]:
    """Videos or images of several shapes, in which any other crop or frame would show."""
    rng = np.random.default_rng(0)

    def picture(size: tuple[int, int]) -> Image.Image:
        return Image.fromarray(rng.integers(256, size=(9, 12, 3), dtype=np.uint8)).resize(size)

    for number, (size, frames) in enumerate(zip(_SIZES, _FRAME_COUNTS, strict=True)):
        path = folder / f"{number}.{'mp4' if takes == 'video' else 'jpg'}"
        if takes == "image":
            exif = Image.Exif()
            exif[ORIENTATION_TAG] = 6 if number == 1 else 1
            picture(size).save(path, exif=exif)
        else:
            with av.open(str(path), "w") as video:
                stream = video.add_stream("mpeg4", rate=25)
                stream.width, stream.height = size
                for _ in range(frames):
                    pixels = np.asarray(picture(size))
                    video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
                video.mux(stream.encode())
        yield path
