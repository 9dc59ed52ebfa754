"""Compares the files that a loader reads with the input it makes, and finds the cure's command."""

import math
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sweeper.config.loading import needed_side
from sweeper.system.processes import module_command
from sweeper.tools.watch.inside import Inside, LoaderView

Size = tuple[int, int]

_LARGE = 4  # times the pixels of the input
_MOST_OPENED = 25
_CROPPED = 0.875  # of a classifier's picture is kept, by custom
_VIDEOS = (".mp4", ".avi", ".mov", ".mkv", ".webm")
_PART_OF_A_SET = re.compile(
    r"(?i)(train|val|test|images?|jpegimages|videos|frames)([\W_\d].*|ing)?"
)


@dataclass(frozen=True)
class Sources:
    """The middle size of the files that were read, against that of the input."""

    size: Size
    input_size: Size
    prepare: tuple[str, ...] = ()  # sweeper's arguments, where a smaller copy is the cure
    refusal: str | None = None  # what a dry run of `prepare` said against the data

    @property
    def times(self) -> float:
        return math.prod(self.size) / math.prod(self.input_size)

    @property
    def command(self) -> str | None:
        return shlex.join(["sweeper", *self.prepare]) if self.prepare and not self.refusal else None


def sources_of(inside: Inside, arguments: Sequence[str], folder: Path) -> Sources | None:
    """None unless the script was seen to make pictures from image or video files."""
    views = [view for view in (inside.training, inside.validation) if view]
    files = [file for view in views for file in view.files]
    inputs = [view.input_size for view in views if view.input_size]
    some = files[:: 1 + len(files) // _MOST_OPENED]
    if not (inputs and (sizes := sorted(filter(None, map(_size_of, some)), key=math.prod))):
        return None
    found = Sources(sizes[len(sizes) // 2], max(inputs, key=math.prod))
    is_validation_starved = inside.is_validation_slower and views[-1].is_starved
    if found.times < _LARGE or not (inside.loads_notably or is_validation_starved):
        return found
    task, side = _task(inside.training), needed_side(found.size, found.input_size)
    if task in ("image_classification", "action_recognition"):
        side = math.ceil(side / _CROPPED)
    data = _data_folder(files, task, arguments, folder)
    out = data.with_name(f"{data.name}-{side}")
    prepare = ("prepare", task, "--data", str(data), "--out", str(out), "--shorter-side", str(side))
    return replace(found, prepare=prepare)


def checked(sources: Sources, timeout_s: float) -> Sources:
    """Has `prepare` read the data without writing, if there is time for that."""
    command = module_command("sweeper", *sources.prepare, "--dry-run")
    with suppress(subprocess.TimeoutExpired):
        done = subprocess.run(command, capture_output=True, text=True, timeout=max(0.0, timeout_s))
        if done.returncode in (1, 2):
            return replace(sources, refusal=" ".join(done.stderr.split()).rpartition("rror: ")[2])
    return sources


def _size_of(file: Path) -> Size | None:
    import av
    from PIL import Image

    with suppress(OSError, ValueError, IndexError, av.FFmpegError, Image.DecompressionBombError):
        if file.suffix.lower() not in _VIDEOS:
            with Image.open(file) as image:
                return image.size
        with av.open(str(file)) as video:
            return video.streams.video[0].width, video.streams.video[0].height
    return None


def _task(view: LoaderView) -> str:
    """Told from the batch, since boxes and masks must be resized with their images."""
    pictures, *labels = view.shapes or [()]
    if len(pictures) == 5 or any(file.suffix.lower() in _VIDEOS for file in view.files):
        return "action_recognition"
    if len(pictures) == 4 and any(it != pictures and it[-2:] == pictures[-2:] for it in labels):
        return "segmentation"
    is_one_each = all(it == pictures or (it[:1] == pictures[:1] and len(it) <= 2) for it in labels)
    has_boxes = any(len(it) == 2 and it[1] in (4, 5, 6) for it in labels) and len(labels) > 1
    return "image_classification" if is_one_each and not has_boxes else "object_detection"


def _data_folder(files: Sequence[Path], task: str, arguments: Sequence[str], folder: Path) -> Path:
    """The folder above the files that the command names, or else that holds all splits."""
    common = Path(os.path.commonpath([file.parent for file in files]))
    named = {Path(os.path.normpath(folder / word.rpartition("=")[2])) for word in arguments}
    above = (it for it in (common, *common.parents) if not folder.is_relative_to(it))
    data = next((it for it in above if it in named), common)
    if task == "image_classification" and data not in named and files[0].parent == common:
        data = data.parent  # all were of one class
    while _PART_OF_A_SET.fullmatch(data.name) and not folder.is_relative_to(data.parent):
        data = data.parent
    return data if data.name else files[0].parent
