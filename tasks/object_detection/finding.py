"""Finds which format a data set's labels are in, and which of them belong to which image."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.finder import ImageFinder, pair_labels
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile

from ..annotations import coco, yolo
from ..annotations.labels import Annotations, LabelSource, text_rows
from ..annotations.listed import match_images
from .formats import FORMATS, PER_IMAGE, kitti

_SNIFFED_FILES = 20  # of each folder

Matches = list[tuple[DataFile, list[DataFile]]]  # label files, each with the images that it fits


def find_annotations(
    images: Sequence[DataFile],
    files: Sequence[DataFile],
    everything: Sequence[DataFile],
    options: DataOptions,
    yaml: Path | None,
    notes: Notes,
) -> Annotations:
    """Matches the label `files` to `images`. Of several formats, it reads the most used.

    `everything` also holds files that are not labels, and `yaml` is a YOLO file given as `--data`.
    """
    finder, wanted = ImageFinder(images), options.text("format")
    matches = {
        suffix: [(it, finder.labelled_by(it)) for it in files if it.suffix == suffix]
        for suffix in (".xml", ".txt", ".json")
    }
    lone = [file for file, found in matches[".json"] if not found]
    cocos = coco.read_all(lone, notes) if wanted in (None, "coco") else []
    text, matches[".txt"] = _text_labels(matches[".txt"])
    text = wanted if wanted in ("kitti", "yolo") else text
    by_format = {"voc": matches[".xml"], text: matches[".txt"], "labelme": matches[".json"]}
    counts = {"coco": sum(len(it.images) for it in cocos)}
    counts |= {name: sum(bool(found) for _, found in pairs) for name, pairs in by_format.items()}
    chosen = wanted or max(counts, key=counts.__getitem__)
    if not counts.get(chosen):
        raise _no_labels(images, files, wanted)
    if not wanted and (others := [name for name, it in counts.items() if it and name != chosen]):
        notes.problem(
            f"There are also labels as {FORMATS[others[0]]}, which are not read. "
            f"To read those: --data-option format={others[0]}."
        )
    if chosen == "coco":
        return match_images(cocos, finder, options, notes)
    homes = {file.folders for file, found in by_format[chosen] if found}
    pairs = [
        (file, found)
        for file, found in by_format[chosen]
        if found or (file.folders in homes and file.folders and not yolo.is_name_file(file))
    ]
    entries = {
        name: LabelSource(file) for name, file in pair_labels(pairs, "label file", notes).items()
    }
    if chosen == "yolo":
        return yolo.annotations(entries, images, everything, options, yaml, notes)
    return Annotations(chosen, entries, PER_IMAGE[chosen].read)


def _text_labels(matches: Matches) -> tuple[str, Matches]:
    """The text files' format, and which are labels: KITTI also has `calib` and `planes`."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for file, found in matches:
        if found and (own := votes[file.name.rpartition("/")[0]]).total() < _SNIFFED_FILES:
            own.update(_format_of(file))
    total = sum(votes.values(), Counter[str]())
    if total["kitti"] or total["yolo"]:
        others = {folder for folder, own in votes.items() if {*own} == {"other"}}
        matches = [it for it in matches if it[0].name.rpartition("/")[0] not in others]
    return "kitti" if total["kitti"] > total["yolo"] else "yolo", matches


def _format_of(file: DataFile) -> list[str]:
    """A file's vote for a format, by its first line; none from an empty file."""
    with suppress(BadInputError):
        for fields, _ in text_rows(file.path):
            if len(fields) < 5 or fields[0].endswith(":"):
                return ["other"]
            return ["kitti" if kitti.looks_like(fields) else "yolo"]
    return []


def _no_labels(
    images: Sequence[DataFile], files: Sequence[DataFile], wanted: str | None
) -> BadInputError:
    kinds = FORMATS[wanted] if wanted else ", ".join(FORMATS.values())
    seen = [it.name for it in files if it.suffix in (".xml", ".txt", ".json", ".csv")]
    examples = f"; there is {some_of(seen)}" if seen else ""
    return BadInputError(
        f"found {counted(len(images), 'image')}, such as {images[0].name}, but no labels for them "
        f"({kinds}). A label file has its image's stem{examples}. "
        "If they are elsewhere: --data-option labels=FOLDER."
    )
