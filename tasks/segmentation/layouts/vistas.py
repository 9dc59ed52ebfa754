"""Mapillary Vistas: `SPLIT/images`, and `SPLIT/labels` or `SPLIT/VERSION/labels` with a config."""

import re
from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOption
from sweeper.data.layouts.finder import pair_labels
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ..json_legend import is_vistas_config
from ..listing import Listing, matched

VERSION_OPTION = DataOption("version", "Which of Mapillary Vistas' masks to read: 1.2 or 2.0")
_VERSION = re.compile(r"v(1\.2|2\.0)")
_EXPECTED = "training/images, with config.json and training/labels, or training/v2.0/labels"


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = folder.tree.files
    homes = {it.folders for it in files if it.is_image}
    # The folders that hold both `images` and masks, each with the masks' version.
    places = {
        (home[: -2 if version else -1], version)
        for home in homes
        if home[-1:] == ("labels",)
        for version in [_version_in(home[-2:-1])]
    }
    versions = {version for place, version in places if (*place, "images") in homes}
    if not versions or not ((configs := _configs(files)) or any(versions)):
        return None
    return configs + [it for it in files if it.suffix == ".json" and "panoptic" in it.folders]


def _configs(files: Sequence[DataFile]) -> list[DataFile]:
    named = (it for it in files if it.suffix == ".json" and it.stem.startswith("config"))
    return [it for it in named if is_vistas_config(it.path)]


def _version_in(names: Sequence[str]) -> str:
    return next((found[1] for name in names if (found := _VERSION.fullmatch(name))), "")


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    tree, options = folder.tree, folder.options
    images, masks = (
        [
            file
            for file in tree.given(kind, options)
            or (it for it in tree.files if it.folders[-1:] == (kind,))
            if file.is_image
        ]
        for kind in ("images", "labels")
    )
    by_version: dict[str, list[DataFile]] = {}
    for mask in masks:
        by_version.setdefault(_version_in(mask.name.split("/")), []).append(mask)
    version = _chosen_version(sorted(by_version), options.text("version"), notes)
    configs = _configs(files)
    own = [it for it in configs if _version_in(it.stem.split("_")) == version]
    if not own and len(by_version) == len(configs) == 1:
        own = [it for it in configs if not version or it.stem == "config"]
    if not own and not any(it in options for it in ("legend", "names", "void")):
        if configs and not folder.request.is_stored:
            raise BadInputError(
                f"none of the configs in {folder.root} is known to be for masks like "
                f"{by_version[version][0].name}. Name the right one: --data-option legend=FILE."
            )
        notes.problem(f"config_v{version}.json is missing, which says what is not to be scored.")
    paired = pair_labels(matched(by_version[version], images), "mask", notes)
    if not paired:
        raise BadInputError(f"no mask has its image, such as {by_version[version][0].name}.")
    return Listing(images, paired, own[0] if own else None)


def _chosen_version(versions: list[str], asked: str | None, notes: Notes) -> str:
    if not versions:
        raise BadInputError("the data option `labels` names no mask file.")
    if asked and versions != [""]:
        if (chosen := re.sub("^2$", "2.0", asked.removeprefix("v"))) not in versions:
            listed = " and ".join(filter(None, versions))
            raise BadInputError(f"there are no masks of version {asked}, only of {listed}.")
        return chosen
    if others := [version for version in versions[:-1] if version]:
        notes.reading.append(
            f"The masks of version {versions[-1]} are read (--data-option version={others[0]} "
            "chooses the others)."
        )
    return versions[-1]


LAYOUT = Layout("vistas", "Mapillary Vistas", _EXPECTED, _find, _read)
