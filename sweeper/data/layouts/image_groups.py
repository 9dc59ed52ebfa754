"""Grouping images of one scene, which must stay in the same split."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOption
from sweeper.data.index import DataRequest, Item
from sweeper.data.layouts.names import key_words, label_key, place_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.splits import Groups

GROUP_OPTION = DataOption(
    "group", "A regular expression whose match in a file's path is its group, or `none`"
)
_ROBOFLOW_COPY = re.compile(r"(_[a-zA-Z]{3,4})?\.rf\.[0-9a-zA-Z]+$")
_FRAME_NUMBER = re.compile(
    r"[ _.-]*(frame[ _-]?)?(?<![a-zA-Z0-9])\(?[0-9]+\)?$|([ _.-]*frame|[_-]f)[0-9]+$", re.IGNORECASE
)
_CAMERA_WORDS = {"dsc", "dscn", "dscf", "pxl", "dji", "photo", "pic", "picture", "frame", "coco"}
_SAYS_FRAME = re.compile(r"frame[ _-]?[0-9]+$", re.IGNORECASE)
_FEWEST_GROUPS = _RUNS = 4


def group_images(
    request: DataRequest,
    items: Sequence[Item],
    classes: Sequence[str],
    given: Mapping[str, str],
    is_to_be_split: bool,
    notes: Notes,
) -> Groups:
    """Group by the `group` option, else the `given` column, else what the file names suggest."""
    names = [item.name for item in items]
    alone = Groups(names, "identical files alone")
    if asked := asked_groups(request, names):
        return asked
    if given:
        return Groups([given.get(name, name) for name in names], "the `group` column")
    stems = [name.rpartition("/")[2].rpartition(".")[0] for name in names]
    originals = [_ROBOFLOW_COPY.sub("", stem) for stem in stems]
    if originals != stems:
        alone = Groups(originals, "the name of the image that Roboflow made copies of")
    sequences = _sequences(names, originals, classes)
    found = sorted(name for name, count in Counter(sequences).items() if name and count > 1)
    are_frames = bool(found) and sum(map(bool, map(_SAYS_FRAME.search, originals))) > len(names) / 2
    if len(found) < 2 and not (are_frames and is_to_be_split):
        return alone
    grouped = [sequence or own for sequence, own in zip(sequences, alone.names, strict=True)]
    if not is_to_be_split or _can_be_split(grouped, items):
        origin = f"the path without its frame number, such as {found[0]!r}"
        return Groups(grouped, f"{origin} (or pass --data-option group=none)")
    of_classes = _groups_by_label(grouped, items).values()
    whole_classes = {group for groups in of_classes if len(groups) == 1 for group in groups}
    in_runs = _cut_into_runs(grouped, whole_classes)
    if not _can_be_split(in_runs, items):
        in_runs = _cut_into_runs(grouped, set(grouped))
    notes.problem(
        f"The images look like frames of a few sequences, such as {found[0]!r}, too few to keep "
        "each on one side. Runs of frames stay together, but the scene is shared, which may "
        "flatter the score: better give a split."
    )
    return Groups(in_runs, "runs of consecutive frames (or pass --data-option group=none)")


def asked_groups(request: DataRequest, names: Sequence[str]) -> Groups | None:
    """The groups that the data option `group` defines; None if it is not given."""
    if (pattern := request.options.text("group")) is None:
        return None
    is_off = pattern.lower() == "none"
    return Groups(names, "identical files alone") if is_off else _by_pattern(pattern, names)


def _groups_by_label(groups: list[str], items: Sequence[Item]) -> dict[str, set[str]]:
    by_label = defaultdict(set)
    for group, item in zip(groups, items, strict=True):
        by_label[item.label].add(group)
    return by_label


def _cut_into_runs(groups: list[str], to_cut: set[str]) -> list[str]:
    """Cut groups into equal runs. Frames come in order, so a run is a stretch of time."""
    sizes, seen = Counter(groups), Counter[str]()
    runs = []
    for group in groups:
        runs.append(f"{group}#{_RUNS * seen[group] // sizes[group]}" if group in to_cut else group)
        seen[group] += 1
    return runs


def _sequences(names: list[str], stems: list[str], classes: Sequence[str]) -> list[str]:
    """The name before a frame number, or the folders of bare numbers. Empty where there is none."""
    known = {key_words(it) for name in classes for it in (name, label_key(name))}
    found: dict[tuple[str, str], str] = {}

    def sequence(folder: str, prefix: str) -> str:
        words = key_words(prefix)
        if words and words[0] not in _CAMERA_WORDS:
            return "" if words in known else prefix
        return "/".join("".join(it) for it in place_of(tuple(folder.split("/"))) if it not in known)

    sequences = []
    for name, stem in zip(names, stems, strict=True):
        key = name.rpartition("/")[0], _FRAME_NUMBER.sub("", stem)
        if key[1] != stem and key not in found:
            found[key] = sequence(*key)
        own = f"{key[0]}/frame" if _SAYS_FRAME.search(stem) else ""
        sequences.append((found[key] or own) if key[1] != stem else "")
    return sequences


def _can_be_split(groups: list[str], items: Sequence[Item]) -> bool:
    by_label, sizes = _groups_by_label(groups, items), Counter(item.label for item in items)
    usual = [label for label, size in sizes.items() if size >= len(items) / len(sizes) / 2]
    largest = max(Counter(groups).values())
    return (
        len(set(groups)) >= _FEWEST_GROUPS
        and largest <= 0.6 * len(items)
        and all(len(by_label[label]) > 1 for label in usual)
    )


def _by_pattern(pattern: str, names: Sequence[str]) -> Groups:
    try:
        matches = list(map(re.compile(pattern).search, names))
    except re.error as error:
        raise BadInputError(f"the data option `group` is no regular expression: {error}.") from None
    if not any(matches):
        raise BadInputError(
            f"the data option `group` ({pattern}) matches no file, such as {names[0]}."
        )
    found = (match and match[1 if match.re.groups else 0] for match in matches)
    groups = [group or name for group, name in zip(found, names, strict=True)]
    return Groups(groups, f"the pattern {pattern}")
