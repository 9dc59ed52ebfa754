"""What a YOLO data set says outside its label files: the classes' names, and the split."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.make_split import GivenSplit
from sweeper.data.layouts.names import split_named, telling_words
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import Found

from .annotations import Annotations, Entry
from .formats import yolo


def from_yolo(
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
            if start and not any(split_named(it) or telling_words(it) for it in parts[start:]):
                break  # `images` alone would fit every split's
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
