"""Reads labelled videos in any of `layouts/`, checked and split into training and validation."""

import functools
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.base.units import format_size
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.index import DataIndex, DataRequest, Item, natural_key
from sweeper.data.kept_index import KeptIndex
from sweeper.data.layouts.image_groups import GROUP_OPTION, asked_groups
from sweeper.data.layouts.lists import listed_difference
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.opening import open_each
from sweeper.data.layouts.registry import DataFolder, Registry
from sweeper.data.layouts.splits import assign_splits, note_missing_classes, split_items
from sweeper.data.layouts.table import COLUMNS_OPTION
from sweeper.data.layouts.unused import AsRead, refuse_unused
from sweeper.data.media.frames import FrameFolder, open_frame_folder
from sweeper.data.media.images import white_level
from sweeper.data.media.source import Source, UnreadableError
from sweeper.data.media.video import VideoFile
from sweeper.data.media.video_index import open_video, video_digest

from ..classes import SPEC_CLASSES, note_unfit, present_classes, require_two_classes
from .groups import files_of, find_groups
from .layouts.folders import FOLDER_OPTIONS
from .listing import ListedClip, Listing
from .spans import SPAN_OPTIONS, Timeline
from .text_lists.choice import FOLD_OPTION, LIST_OPTIONS


def _difference(one: Listing, other: Listing) -> str | None:
    return listed_difference(_as_validated(one.clips), _as_validated(other.clips))


def _as_validated(clips: list[ListedClip]) -> list[ListedClip]:
    """UCF101's test list is the one that MMAction2 calls val."""
    if any(clip.split == "val" for clip in clips):
        return [clip for clip in clips if clip.split != "test"]
    return [replace(clip, split="val") if clip.split == "test" else clip for clip in clips]


LAYOUTS = Registry(f"{__package__}.layouts", _difference)
DATA_OPTIONS = (
    *LAYOUTS.options,
    COLUMNS_OPTION,
    *SPAN_OPTIONS,
    *FOLDER_OPTIONS,
    *LIST_OPTIONS,
    FOLD_OPTION,
    DataOption("frames", "Which pictures of a frame folder are its frames, such as depth_*"),
    SPEC_CLASSES,
    GROUP_OPTION,
)


@dataclass(frozen=True)
class Clip(Item):
    """A labelled video, or span of one, that has been opened and can be read."""

    source: Source


def read_clips(request: DataRequest) -> DataIndex[Clip]:
    """Indexes the clips at `request.path`, in whichever layout they are."""
    path, notes = request.path, Notes("video")
    folder = DataFolder(request, has_class_folders=True)
    _, listing = LAYOUTS.read(folder, notes, _asked_layout(folder))
    if not listing.clips:
        raise BadInputError(f"{path} lists no videos.")
    as_read = zip(files_of(listing.clips), listing.clips, strict=True)
    if not any(option.name in request.options for option in FOLDER_OPTIONS):
        refuse_unused(folder, (AsRead(file, it.split, it.label) for file, it in as_read), notes)
    listed = _with_spec_classes(listing.clips, request.options, notes)
    listed.sort(key=lambda clip: natural_key(clip.name))  # so that the rows' order changes nothing
    splits = assign_splits({clip.name: clip.split for clip in listed}, notes)
    opened = _open_all([it for it in listed if it.name in splits], request, notes)
    listed = [it for it in listed if it.name in opened]
    require_two_classes({it.label for it in listed}, path)
    clips = _with_common_white([opened[it.name] for it in listed], request.kept, notes)
    groups = asked_groups(request, files_of(listed))
    groups = groups or find_groups(listed, listing.groups, request.is_literal)
    contents = _content_digests(clips, request.kept)
    train, val = split_items(request, clips, splits, groups, contents, notes)
    note_missing_classes({it.label for it in train}, {it.label for it in val}, notes)
    _note_other_pictures(clips, notes)
    notes.reading.append(_describe_sizes(clips))
    return DataIndex(
        listing.layout, train, val, notes.reading, notes.problems, skipped=notes.skipped
    )


def _asked_layout(folder: DataFolder) -> str | None:
    """The layout that options imply. Split lists still hold for a folder that `videos` names."""
    if any(option.name in folder.options for option in LIST_OPTIONS):
        return "text"
    if "train_videos" in folder.options or "val_videos" in folder.options:
        return "folders"
    if "videos" not in folder.options:
        return None
    layouts = (it for it in LAYOUTS.layouts.values() if folder.named or it.name != "csv")
    with_lists = (layout.name for layout in layouts if layout.find(folder))
    return next(with_lists, "folders")


def _note_other_pictures(clips: Sequence[Clip], notes: Notes) -> None:
    for source in (clip.source for clip in clips):
        if isinstance(source, FrameFolder) and source.other_picture:
            notes.reading.append(
                f"The frames are pictures such as {source.names[0]}, and not "
                f"{source.other_picture}. For others: --data-option frames=PATTERN."
            )
            return


def _content_digests(clips: Sequence[Clip], kept: KeptIndex) -> list[str]:
    """A checksum covers only a sample, so the clips that share one are read whole."""
    counts = Counter(clip.checksum for clip in clips)
    digest_of = functools.cache(functools.partial(video_digest, kept=kept))

    def content(clip: Clip) -> str:
        if counts[clip.checksum] == 1:
            return clip.checksum
        if isinstance(clip.source, FrameFolder):
            return clip.source.content_digest(kept)
        return f"{clip.checksum} {digest_of(clip.source.path)}"

    return [content(clip) for clip in clips]


def _with_common_white(clips: list[Clip], kept: KeptIndex, notes: Notes) -> list[Clip]:
    """Scales all frames of more than 8 bits by one white level."""
    deep = {
        clip.name: clip.source
        for clip in clips
        if isinstance(clip.source, FrameFolder) and clip.source.is_deep
    }
    if not deep:
        return clips
    white = white_level([source.files([source.frames // 2])[0] for source in deep.values()], kept)
    notes.reading.append(f"In frames of more than 8 bits, 0 is black and {white:,} is white.")
    return [
        replace(clip, source=deep[clip.name].with_white(white)) if clip.name in deep else clip
        for clip in clips
    ]


def _with_spec_classes(
    clips: list[ListedClip], options: DataOptions, notes: Notes
) -> list[ListedClip]:
    labels = {it.label for it in clips}
    present = present_classes(labels, options, notes)
    if len({*present.values()}) < 2:
        if present:
            note_unfit(options, notes)
        return clips
    if others := sorted(labels - {*present}):
        notes.problem(f"Classes that the spec does not list are left out: {some_of(others, 8)}.")
    return [replace(it, label=present[it.label]) for it in clips if it.label in present]


def _open_all(listed: list[ListedClip], request: DataRequest, notes: Notes) -> dict[str, Clip]:
    """The clips that can be read, by name."""
    by_path: dict[Path, list[ListedClip]] = defaultdict(list)
    for clip in listed:
        by_path[clip.path].append(clip)
    by_file = open_each(lambda it: _open(it, request), list(by_path.values()), request.on_progress)
    return notes.keep_readable({name: it for clips in by_file for name, it in clips.items()})


def _open(same_source: list[ListedClip], request: DataRequest) -> dict[str, Clip | UnreadableError]:
    """Opens one video once, for all the clips that are spans of it."""
    path = same_source[0].path
    source: VideoFile | FrameFolder
    try:
        if path.is_dir():
            pattern = request.options.text("frames") or ("*" if request.is_literal else None)
            source, times_s = open_frame_folder(path, request.kept, pattern), None
        else:
            source, times_s = open_video(path, request.kept, request.is_thorough)
    except OSError as error:
        return {it.name: UnreadableError(str(error.strerror).lower()) for it in same_source}
    except UnreadableError as error:
        return {it.name: error for it in same_source}

    timeline = Timeline((it.span for it in same_source), source.frames, times_s, request.options)

    def cut(listed: ListedClip) -> Clip | UnreadableError:
        try:
            part = source.part(*timeline.frame_range(listed.span))
        except UnreadableError as error:
            return error
        return Clip(listed.name, listed.label, part.checksum, part)

    return {listed.name: cut(listed) for listed in same_source}


def _describe_sizes(clips: Sequence[Clip]) -> str:
    lengths = [clip.source.frames for clip in clips]
    sizes = [clip.source.size for clip in clips]
    frames = f"{min(lengths)} to {max(lengths)} frames (median {statistics.median(lengths):.0f})"
    if len(set(lengths)) == 1:
        frames = counted(lengths[0], "frame")
    share = "all" if len(set(sizes)) == 1 else "most"
    return f"Videos have {frames}, {share} at {format_size(statistics.mode(sizes))}."
