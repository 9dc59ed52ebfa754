"""Names for a list's class numbers, from class folders or from a label map."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text, some_of
from sweeper.data.layouts.names import words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.tree import DataFile, data_file

_MAP_NAME = re.compile(
    r"class_?(ind|names|list|map|ids?\b)|classes|label_?(map|names|list)|mapping|categor|labels$"
    r"|id2label|label2id|actions$"
)
_SUFFIXES = (".txt", ".csv", ".tsv", ".names", ".json")
_NUMBERED = [
    re.compile(r"(?P<number>[0-9]{1,9})(?:\.0+)?[\s,;:]+(?P<name>.+)"),
    re.compile(r"(?P<name>.+?)[\s,;:]+(?P<number>[0-9]{1,9})(?:\.0+)?"),
]
_MAX_BYTES = 2**20


def class_names(
    folder: DataFolder, seen: Collection[tuple[int, str | None]], notes: Notes
) -> dict[int, str]:
    """A name for each number. `seen` pairs the numbers with their videos' folders."""
    numbers = {number for number, _ in seen}
    pairs = {(number, name) for number, name in seen if name}
    by_folder = dict(pairs)
    if not 1 < len(pairs) == len(by_folder) == len(set(by_folder.values())):
        by_folder = {}
    maps = (
        {it.name: names for it in _map_files(folder, notes) if (names := _read_map(it))}
        if numbers
        else {}
    )
    # The folders settle whether the numbers start at 0 or at 1, and how a class is spelt.
    if by_folder.keys() == numbers and (
        not maps or any(_knows(it, by_folder) for it in maps.values())
    ):
        return by_folder
    fitted = {
        file: it for file, names in maps.items() if (it := _fitted(names, numbers, by_folder))
    }
    if maps and not fitted:
        raise BadInputError(
            f"{some_of(list(maps))} in {folder.root} does not name all of the lists' classes "
            f"({min(numbers)} to {max(numbers)}). Mend it, or go on with numbers: "
            f"--data-option skip_files={min(maps)}."
        )
    if len({tuple(map(_key, names.values())) for names in fitted.values()}) > 1:
        raise BadInputError(
            f"{some_of(list(fitted))} in {folder.root} name the classes differently. "
            "Leave out the wrong ones: --data-option skip_files=FILE."
        )
    for file, names in fitted.items():
        notes.reading.append(f"The classes are named by {file}.")
        return names | {it: name for it, name in by_folder.items() if _key(name) == _key(names[it])}
    return {number: by_folder.get(number, str(number)) for number in numbers}


def _map_files(folder: DataFolder, notes: Notes) -> list[DataFile]:
    """Those that look like label maps, and were not read as lists of videos."""
    files = map(data_file, sorted(folder.root.iterdir())) if folder.named else folder.tree.files
    return [
        file
        for file in files
        if file.suffix in _SUFFIXES
        and _MAP_NAME.search(file.stem.lower())
        and file.location not in notes.used
    ]


def _read_map(file: DataFile) -> dict[int, str]:
    try:
        text = read_text(file.path, _MAX_BYTES)
    except BadInputError:
        return {}
    if file.suffix == ".json":
        return _from_json(text)
    lines = [line for it in text.replace('"', "").split("\n") if (line := it.strip())]
    lines = [line for line in lines if not line.startswith(("#", "```"))]
    for form in _NUMBERED:
        rows = [form.fullmatch(line) for line in lines]
        names = {int(row["number"]): row["name"] for row in rows if row}
        # Not `pose 1` and `pose 2`. Other lines are titles, or leave a number without a name.
        if len(set(names.values())) > max(1, len(lines) / 2) and len(names) == sum(map(bool, rows)):
            return names
    is_plain = file.suffix in (".txt", ".names") and not any("\t" in line for line in lines)
    return dict(enumerate(lines)) if is_plain else {}


def _from_json(text: str) -> dict[int, str]:
    with suppress(ValueError, RecursionError):
        content = json.loads(text)
        if isinstance(content, list) and all(isinstance(it, str) for it in content):
            return dict(enumerate(content))
        if isinstance(content, dict) and all(isinstance(it, str | int) for it in content.values()):
            if all(map(str.isdecimal, content)):
                return {int(number): str(name) for number, name in content.items()}
            return {int(number): name for name, number in content.items()}
    return {}


def _fitted(names: dict[int, str], numbers: set[int], by_folder: dict[int, str]) -> dict[int, str]:
    """The names of these numbers, where one side may count from 0 and the other from 1."""
    shifts = [
        it
        for it in (0, min(names), -1)
        if abs(it) <= 1 and {n + it for n in numbers} <= names.keys()
    ]
    options = [{number: names[number + shift] for number in sorted(numbers)} for shift in shifts]
    return max(
        options,
        key=lambda option: sum(_key(option[it]) == _key(name) for it, name in by_folder.items()),
        default={},
    )


def _knows(names: dict[int, str], by_folder: dict[int, str]) -> bool:
    return set(map(_key, by_folder.values())) <= set(map(_key, names.values()))


def _key(name: str) -> str:
    return "".join(words_of(name))
