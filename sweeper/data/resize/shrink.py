"""Smaller copies of image and video files, in their own formats."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from sweeper.data.media.images import (
    DECODING_ERRORS,
    ORIENTATION_TAG,
    is_deep,
    is_image,
    orientation_of,
)
from sweeper.data.media.source import Size, Stopwatch, UnreadableError
from sweeper.data.media.video import VIDEO_SUFFIXES
from sweeper.data.media.video_index import open_video

_IMAGE_OPTIONS: dict[str, dict[str, int]] = {
    "JPEG": {"quality": 95},
    "WEBP": {"quality": 95},
    "PNG": {"compress_level": 3},
}
_H264 = ("libx264", {"crf": "18", "preset": "veryfast"})
_FINE = {"qmin": "2", "qmax": "2"}
_CODECS = {
    ".avi": ("mpeg4", _FINE),
    ".mpg": ("mpeg2video", _FINE),
    ".mpeg": ("mpeg2video", _FINE),
    ".wmv": ("wmv2", _FINE),
    ".webm": ("libvpx-vp9", {"crf": "20", "b": "0", "deadline": "realtime"}),
}
_SEEKABLE = {"g": "12", "bf": "0", "threads": "1"}  # a clip then needs few frames but its own
_CLOCK, _SAME_MOMENT_S = Fraction(1, 90_000), 0.002


def shrink_media(source: Path, target: Path, shorter_side: int) -> bool:
    """Write a smaller image or video. False if it is neither, is small enough, or fails."""
    try:
        if is_image(source.name):
            return shrink_image(source, target, shorter_side)
        is_video = source.suffix.lower() in VIDEO_SUFFIXES
        return is_video and _shrink_video(source, target, shorter_side)
    except (*DECODING_ERRORS, UnreadableError, av.FFmpegError):
        return False  # a full disk shows again when the file is copied


def shrunk_size(size: Size, shorter_side: int, multiple: int = 1) -> Size | None:
    """Scale `size` down to a shorter side, keeping its shape; None if that is no smaller."""
    width, height = (-(-side * shorter_side // (min(size) * multiple)) * multiple for side in size)
    return (width, height) if width < size[0] and height < size[1] else None


def shrink_image(source: Path, target: Path, shorter_side: int, is_mask: bool = False) -> bool:
    """Write a smaller image; False if it is small enough. A mask keeps its values and palette."""
    with Image.open(source) as image:
        if (size := shrunk_size(image.size, shorter_side)) is None:
            return False
        kind, exif = (image.format or "").replace("MPO", "JPEG"), Image.Exif()
        options: dict[str, object] = {**_IMAGE_OPTIONS.get(kind, {})}
        if (orientation := orientation_of(image)) > 1:
            exif[ORIENTATION_TAG] = orientation
            options["exif"] = exif
        if is_mask:
            small = image.resize(size, Image.Resampling.NEAREST)
            if kind != "TIFF":
                options |= {"lossless": True, "optimize": False, "quality": 100}
        else:
            drafted = image.draft(None, size)
            smooth = image.convert("RGB") if image.mode in ("1", "P") else image
            # An overshoot would change what counts as white.
            method = Image.Resampling.BILINEAR if is_deep(image.mode) else Image.Resampling.BICUBIC
            small = smooth.resize(size, method, drafted[1] if drafted else None)
    small.save(target, kind, **options)
    return True


def _shrink_video(source: Path, target: Path, shorter_side: int) -> bool:
    """Every frame keeps its number and its time, so that spans in a list still hold."""
    video, times_s = open_video(source)
    if (size := shrunk_size(video.size, shorter_side, multiple=2)) is None:
        return False
    codec, options = _CODECS.get(source.suffix.lower(), _H264)
    frames_a_second = 1 / float(np.median(np.diff(times_s))) if video.frames > 1 else 25
    rate = Fraction(frames_a_second).limit_denominator(1001)
    tick = _CLOCK if codec.startswith("lib") else 1 / rate  # the old codecs count whole frames
    with av.open(f"file:{target}", "w") as container:
        stream = container.add_stream(codec, rate, options=options | _SEEKABLE)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = size
        stream.codec_context.time_base = tick
        frames = video.stream(range(video.frames), size, Stopwatch())
        for time_s, pixels in zip(times_s, frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = round(time_s / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    _, written_s = open_video(target)
    return len(written_s) == len(times_s) and bool(max(abs(written_s - times_s)) < _SAME_MOMENT_S)
