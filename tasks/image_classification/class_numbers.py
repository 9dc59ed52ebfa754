"""Naming classes that a list gives by number."""

import re
from collections.abc import Collection

from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder

from .listing import text_lines

SYNSET = re.compile(r"n[0-9]{8}\b")  # WordNet's ids, which are ImageNet's classes
_NAME_FILES = (
    *("synsets", "synset_words", "loc_synset_mapping", "classes", "class_names", "classnames"),
    "labels",
)
_NUMBERED = re.compile(r"([0-9]+)[\s:,]+(.+)")


def names_of_numbers(folder: DataFolder, numbers: Collection[str], notes: Notes) -> dict[str, str]:
    """Each number's name, from a file of a class a line; empty if none fits beyond doubt."""
    files = [
        it for it in folder.tree.files if it.suffix == ".txt" and it.stem.lower() in _NAME_FILES
    ]
    for file in sorted(files, key=lambda it: _NAME_FILES.index(it.stem.lower())):
        if names := _fitted([line for _, line in text_lines(file)], set(numbers)):
            notes.use(file)
            notes.reading.append(f"The classes' numbers are named by {file.name}.")
            return names
    return {}


def _fitted(lines: list[str], numbers: set[str]) -> dict[str, str]:
    readings = []
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len(numbered) == len(lines):
        readings.append({str(int(match[1])): match[2] for match in numbered})
        lines = [match[2] for match in numbered]
    # The id, since two of ImageNet's classes are called "crane".
    lines = [match[0] if (match := SYNSET.match(line)) else line for line in lines]
    readings += [{str(at): name for at, name in enumerate(lines, start)} for start in (0, 1)]
    fitting = (it for it in readings if numbers <= it.keys() and len({*it.values()}) == len(it))
    return next(fitting, {})
