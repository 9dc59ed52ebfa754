"""The classes in a JSON legend, in the forms that public sets and labelling tools write."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text
from sweeper.data.layouts.table import CsvRow
from sweeper.data.media.images import is_image

MAX_BYTES = 2**20
_HOLDERS = ("id2label", "label2id", "labels", "classes", "categories", "label_map", "class_names")
_NAMES = ("readable", "name", "title", "label", "class", "class_name")
_VALUES = ("value", "pixel_value", "id", "index", "class_id", "label_id")
_COLOURS = ("color", "colour", "rgb")


def json_rows(path: Path) -> list[CsvRow]:
    """A row for each class, with the cells of a legend's table; none if it is no legend."""
    try:
        content = json.loads(read_text(path, MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"{path} is not valid JSON: {error}.") from None
    if isinstance(content, dict):
        if "annotations" in content:  # COCO's categories need not be the values of any mask
            return []
        content = next((content[it] for it in _HOLDERS if it in content), content)
    if isinstance(content, dict):
        entries = [_keyed(key, entry) for key, entry in content.items()]
    elif isinstance(content, list):
        entries = [it if isinstance(it, dict) else {"name": it} for it in content]
    else:
        return []
    for key in _NAMES:
        names = [entry.get(key) for entry in entries]
        is_named = all(isinstance(name, str) and name.strip() for name in names)
        if is_named and any(is_image(str(name)) for name in names):
            return []  # about images, and not classes
        if is_named and (key != "readable" or len({*names}) == len(names)):
            return [
                _row(f"{path}, class {entry[key].strip()}", entry[key].strip(), entry)
                for entry in entries
            ]
    return []


def is_vistas_config(path: Path) -> bool:
    """Whether a file has a list of `labels` that say if they are to be scored."""
    with suppress(BadInputError):
        text = read_text(path, MAX_BYTES)
        return '"labels"' in text and '"evaluate"' in text
    return False


def _keyed(key: str, entry: Any) -> dict[str, Any]:
    """One pair of a mapping, whose key is a value or a name."""
    if key.isdecimal() and not isinstance(entry, int):
        return {"value": key} | (entry if isinstance(entry, dict) else {"name": entry})
    if isinstance(entry, dict):
        return {"name": key} | entry if {*entry} & {*_VALUES, *_COLOURS} else {}
    if _bands(entry):
        return {"name": key, "color": entry}
    return {"name": key, "value": entry} if str(entry).lstrip("-").isdecimal() else {}


def _row(where: str, name: str, entry: dict[str, Any]) -> CsvRow:
    cells = {"name": name}
    if values := [entry[key] for key in _VALUES if key in entry]:
        cells["value"] = str(values[0])
    if bands := next(filter(None, (_bands(entry.get(key)) for key in _COLOURS)), None):
        cells |= dict(zip("rgb", bands, strict=True))
    if entry.get("evaluate") is False or entry.get("ignoreInEval", entry.get("ignore_in_eval")):
        cells["unscored"] = "yes"
    return CsvRow(where, cells)


def _bands(colour: Any) -> list[str]:
    if isinstance(colour, str) and re.fullmatch("#[0-9a-fA-F]{6}", colour):
        return [str(level) for level in bytes.fromhex(colour[1:])]
    is_triple = isinstance(colour, list) and len(colour) in (3, 4)
    levels = [str(level).removesuffix(".0") for level in colour[:3]] if is_triple else []
    return levels if all(map(str.isdecimal, levels)) else []
