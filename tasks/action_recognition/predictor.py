"""Uses a trained classifier on new videos and folders of frames."""

from dataclasses import replace
from pathlib import Path

from sweeper.data.index import natural_key
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.frames import open_frame_folder
from sweeper.data.media.geometry import CROP_HEADROOM
from sweeper.data.media.images import is_image
from sweeper.data.media.source import Source, UnreadableError
from sweeper.data.media.video_index import open_video
from sweeper.training.inference.predictor import FrameChoice, Geometry, LabelPredictor

from .reading import Clip
from .videos import clips_among


class ClipPredictor(LabelPredictor):
    """Gives a whole video one class, from the one clip that validation would take of it."""

    takes = "video"
    rarer_suffixes = frozenset(
        (
            *(".3g2", ".asf", ".dav", ".divx", ".f4v", ".m2ts", ".mxf", ".rm", ".rmvb", ".vob"),
            *(".h264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".y4m"),
        )
    )

    def inputs_among(self, folder: Path, files: list[DataFile]) -> list[Path]:
        # Named from one level up, since the folder may itself be a clip.
        clips = clips_among([replace(file, name=f"top/{file.name}") for file in files])
        return [clip.path for clip in sorted(clips, key=lambda clip: natural_key(clip.name))]

    def open(self, path: Path, frames: str | None) -> Source:
        if path.is_dir():
            return open_frame_folder(path, pattern=frames)
        if is_image(path.name) and path.suffix.lower() != ".gif":
            raise UnreadableError("it is one image, and this model takes videos or frame folders")
        return open_video(path)[0]

    def item(self, source: Source) -> Clip:
        return Clip(source.path.name, self.classes[0], "", source)

    def geometry(self) -> Geometry:
        knobs = self.knobs
        size, count = int(knobs["input_size"]), int(knobs["rgb_seq_length"])
        frames: FrameChoice = {
            "count": count,
            "step": int(knobs["sample_rate"])
            if knobs["sample_strategy"] == "consecutive"
            else None,
            "kept": max(int(knobs["cache_frames"]), count) if knobs["cache_frames"] else None,
        }
        side = round(size * CROP_HEADROOM)
        return {"frames": frames, "resize": (side, side), "centre_crop": size}
