"""Which format a data set's labels are in, and which of them belong to which image."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sweeper.core.data_options import DataOptions
from sweeper.core.errors import BadInputError
from sweeper.core.text import counted, read_text, some_of
from sweeper.data.finder import ImageFinder
from sweeper.data.names import split_named
from sweeper.data.notes import Notes
from sweeper.data.pairing import one_each, several_images, two_labels
from sweeper.data.split import GivenSplit
from sweeper.data.tree import Found

from .formats import coco, kitti, labelme, voc, yolo
from .formats.labels import MAX_BYTES, Labels

FORMATS = {
    "coco": "COCO JSON",
    "voc": "Pascal VOC",
    "kitti": "KITTI",
    "yolo": "YOLO text",
    "labelme": "LabelMe JSON",
}
_SNIFFED_FILES = 20  # of each folder

Matches = list[tuple[Found, list[Found]]]  # label files, each with the images that it fits


@dataclass(frozen=True, slots=True)
class Entry:
    """One image's labels. Those with a file of their own are not read yet."""

    file: Found
    labels: Labels | None = None
    key: str = ""


@dataclass(frozen=True)
class Annotations:
    format: str
    entries: dict[str, Entry]  # by the image's name
    read_file: Callable[[Path], Labels] | None = None
    classes: Sequence[str] = ()  # if they are declared
    splits: dict[str, GivenSplit] = field(default_factory=dict)  # by the image's name
    lists: Sequence[Found] = ()  # of splits


def find_annotations(
    images: Sequence[Found],
    files: Sequence[Found],
    everything: Sequence[Found],
    options: DataOptions,
    yaml: Path | None,
    notes: Notes,
) -> Annotations:
    """Among `files`. Of several formats, the one that labels most images is read."""
    finder, wanted = ImageFinder(images), options.text("format")
    matches = {
        suffix: [(it, finder.labelled_by(it)) for it in files if it.suffix == suffix]
        for suffix in (".xml", ".txt", ".json")
    }
    lone = [file for file, found in matches[".json"] if not found]
    cocos = _coco_files(lone, notes) if wanted in (None, "coco") else []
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
        return _from_coco(cocos, finder, notes)
    homes = {file.folders for file, found in by_format[chosen] if found}
    pairs = [
        (file, found)
        for file, found in by_format[chosen]
        if found or (file.folders in homes and file.folders and not yolo.is_name_file(file))
    ]
    entries = {name: Entry(it) for name, it in one_each(pairs, "label file", notes).items()}
    if chosen == "yolo":
        return _from_yolo(entries, images, everything, options, yaml, notes)
    readers = {"voc": voc.read, "kitti": kitti.read, "labelme": labelme.read}
    return Annotations(chosen, entries, readers[chosen])


def _coco_files(files: Sequence[Found], notes: Notes) -> list[coco.CocoFile]:
    """A broken file that is not about labels must not stand in the way."""

    def is_candidate(file: Found) -> bool:
        with suppress(OSError), file.path.open("rb") as opened:
            start = opened.read(2**16).replace(b"\0", b"")
            return len(start) > 2**14 or b'"images"' in start or b'"annotations"' in start
        return True

    return coco.read_all(list(filter(is_candidate, files)), notes)


def _text_labels(matches: Matches) -> tuple[str, Matches]:
    """Their format, and those of them that are labels: KITTI also has `calib` and `planes`."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for file, found in matches:
        if found and (own := votes[file.name.rpartition("/")[0]]).total() < _SNIFFED_FILES:
            own.update(_format_of(file))
    total = sum(votes.values(), Counter[str]())
    if total["kitti"] or total["yolo"]:
        others = {folder for folder, own in votes.items() if {*own} == {"other"}}
        matches = [it for it in matches if it[0].name.rpartition("/")[0] not in others]
    return "kitti" if total["kitti"] > total["yolo"] else "yolo", matches


def _format_of(file: Found) -> list[str]:
    """By its first line; nothing for an empty file."""
    with suppress(BadInputError):
        for fields in map(str.split, read_text(file.path, MAX_BYTES).split("\n")):
            if fields and (len(fields) < 5 or fields[0].endswith(":")) and fields[0][0] != "#":
                return ["other"]
            if fields and fields[0][0] != "#":
                return ["kitti" if kitti.looks_like(fields) else "yolo"]
    return []


def _from_coco(files: Sequence[coco.CocoFile], finder: ImageFinder, notes: Notes) -> Annotations:
    entries: dict[str, Entry] = {}
    splits: dict[str, GivenSplit] = {}
    named = [(it, split_named(it.file.stem) or it.file.split) for it in files]
    # Validation last: an image that is also listed for training must not be trained on.
    for read, split in sorted(named, key=lambda it: it[1] == "val"):
        if split is None and {"train", "val"} <= {it for _, it in named}:
            notes.problem(f"{read.file.name} is not read, as its name gives no split.")
            continue
        for written, labels in read.images:
            found = finder.named(written, read.file, split, may_resplit=False)
            if len(found) > 1:
                raise several_images(f"{written} in {read.file.name}", found)
            if not found:
                notes.case("image", f"listed in {read.file.name} but not found", written)
                continue
            if before := entries.get((image := found[0]).name):
                if before.file == read.file:
                    raise BadInputError(
                        f"{read.file.name} lists {image.name} twice. Keep one entry."
                    )
                if (splits.get(image.name), split) != ("train", "val"):
                    raise two_labels(image, before.file, read.file)
                notes.case(
                    "image",
                    "listed for both training and validation, so used for validation",
                    image.name,
                )
            entries[image.name] = Entry(read.file, labels, written)
            if split:
                splits[image.name] = split
    if not entries:
        first = next(it for it in files if it.images)
        raise BadInputError(
            f"none of the images that {first.file.name} lists is there, such as "
            f"{first.images[0][0]}. Name their folder: --data-option images=FOLDER."
        )
    notes.reading.append(f"Read {some_of(sorted({it.file.name for it in entries.values()}), 4)}.")
    classes = list(dict.fromkeys(name for it in files for name in it.classes))
    return Annotations("coco", entries, None, classes, splits)


def _from_yolo(
    entries: dict[str, Entry],
    images: Sequence[Found],
    everything: Sequence[Found],
    options: DataOptions,
    yaml: Path | None,
    notes: Notes,
) -> Annotations:
    settings = yolo.find_settings(everything, yaml, has_names="names" in options)
    if names := options.names("names"):
        settings = replace(settings, origin="the data option `names`", names=names)
    if settings.names:
        notes.reading.append(f"Class names are from {settings.origin}.")
    else:
        notes.reading.append(
            "No file names the classes, so they are numbers (--data-option names=cat,dog)."
        )
    reader = partial(yolo.read, settings=settings)
    return Annotations(
        "yolo", entries, reader, settings.names, *_yaml_split(settings, images, everything, notes)
    )


def _yaml_split(
    settings: yolo.Settings, images: Sequence[Found], everything: Sequence[Found], notes: Notes
) -> tuple[dict[str, GivenSplit], list[Found]]:
    """Its paths are often another machine's, so each counts from as far up as it still fits."""
    splits: dict[str, GivenSplit] = {}
    lists: dict[str, Found] = {}
    for side, written in settings.places:
        parts, is_list = written.split("/"), written.endswith(".txt")
        for start in range(len(parts)):
            ending = "/" + "/".join(parts[start:]) + "/"
            if found := [
                it for it in (everything if is_list else images) if ending in f"/{it.name}/"
            ]:
                break
        if is_list:
            lists |= {it.name: replace(it, split=side) for it in found}
        else:
            splits |= {it.name: side for it in found}
        if not found and side != "test":
            notes.problem(f"{settings.origin} has `{side}: {written}`, which is not there.")
    if not {"train", "val"} <= {*splits.values(), *(it.split for it in lists.values())}:
        return {}, []
    return splits, list(lists.values())


def _no_labels(
    images: Sequence[Found], files: Sequence[Found], wanted: str | None
) -> BadInputError:
    kinds = FORMATS[wanted] if wanted else ", ".join(FORMATS.values())
    seen = [it.name for it in files if it.suffix in (".xml", ".txt", ".json", ".csv")]
    return BadInputError(
        f"found {counted(len(images), 'image')}, such as {images[0].name}, but no labels for them "
        f"({kinds}). A label file has its image's "
        f"stem{f'; there is {some_of(seen)}' * bool(seen)}. "
        "If they are elsewhere: --data-option labels=FOLDER."
    )
