"""One picture of many items with their labels, so that a misreading is seen at a glance."""

from collections import Counter
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from sweeper.base.text import printable
from sweeper.config.knobs import KnobValues
from sweeper.data.cache.reader import PixelReader
from sweeper.data.index import DataIndex, Item, Split
from sweeper.data.media.drawing import IGNORED_COLOUR, class_colour, draw_tag, font
from sweeper.data.media.source import MediaSpec, UnreadableError
from sweeper.training.task import AnyTask

_SHEET_WIDTH, _GAP, _LINE = 1600, 8, 18
_TILES: dict[Split, int] = {"train": 12, "val": 8}
_WIDE = 2.2  # pictures wider than this get half as many columns
_CANDIDATES = 2000


def contact_sheet(task: AnyTask, data: DataIndex[Any], knobs: KnobValues) -> Image.Image:
    """Draws a varied sample of both splits, with each item's labels and a caption."""
    chosen = [(split, item) for split in _TILES for item in _varied(data, split)]
    sources = [task.media(item, knobs, split)[0].source for split, item in chosen]
    aspect = float(np.clip(np.median([it.size[0] / it.size[1] for it in sources]), 0.75, 5))
    columns = 2 if aspect > _WIDE else 4
    width = (_SHEET_WIDTH - _GAP) // columns - _GAP
    height = round(width / aspect)
    legend = _legend(data, [item for _, item in chosen])
    row_height = height + 2 * _LINE + _GAP
    rows = -(-len(chosen) // columns)
    sheet = Image.new("RGB", (_SHEET_WIDTH, legend.height + rows * row_height), "white")
    sheet.paste(legend)
    pen = ImageDraw.Draw(sheet)
    for place, ((split, item), source) in enumerate(zip(chosen, sources, strict=True)):
        left = _GAP + place % columns * (width + _GAP)
        top = legend.height + place // columns * row_height
        scale = min(width / source.size[0], height / source.size[1])
        size = max(1, round(source.size[0] * scale)), max(1, round(source.size[1] * scale))
        facts = [split, f"{source.size[0]}×{source.size[1]}"]
        if data.counted == "items":
            facts.append(item.label)
        try:
            [middle_frame] = PixelReader().read(MediaSpec(source, size), [source.frames // 2])
            picture = Image.fromarray(middle_frame)
            task.draw_labels(data, item, picture)
            sheet.paste(picture, (left, top))
        except UnreadableError:
            facts.append("cannot be decoded")
        for line, text in enumerate((", ".join(facts), item.name)):
            corner = left, top + size[1] + 2 + line * (_LINE - 2)
            pen.text(corner, _fitted(text, width), "black", font(13))
    return sheet


def _varied(data: DataIndex[Any], split: Split) -> list[Item]:
    """Picks items from all over the split, each with the classes that have been shown least."""
    items, classes, shown = data.items(split), data.classes, Counter[str]()
    order = np.random.default_rng(0).permutation(len(items))[:_CANDIDATES]
    left = {int(it): list(items[int(it)].class_counts(classes)) for it in order}
    chosen = []
    for turn in range(min(len(left), _TILES[split])):
        if turn % 2 and data.counted != "items":
            best = next(iter(left))  # as it comes, or only the most crowded pictures would be seen
        else:
            best = max(left, key=lambda it: sum(4.0 ** -shown[name] for name in left[it]))
        shown.update(left.pop(best))
        chosen.append(best)
    return [items[it] for it in sorted(chosen)]


def _legend(data: DataIndex[Any], items: list[Item]) -> Image.Image:
    """The classes' colours. Empty where each item has one class, which its caption gives."""
    if data.counted == "items":
        return Image.new("RGB", (_SHEET_WIDTH, _GAP), "white")
    classes = data.classes
    seen = {name for item in items for name in item.class_counts(classes)}
    tags = [(name, class_colour(index)) for index, name in enumerate(classes) if name in seen]
    legend = Image.new("RGB", (_SHEET_WIDTH, (len(tags) + 2) * (_LINE + _GAP)), "white")
    pen, left, top = ImageDraw.Draw(legend), float(_GAP), _GAP
    for name, colour in (*tags, ("ignored", IGNORED_COLOUR)):
        text = _fitted(name, _SHEET_WIDTH // 4)
        if left + font(14).getlength(text) > _SHEET_WIDTH - 2 * _GAP:
            left, top = _GAP, top + _LINE + _GAP // 2
        left += draw_tag(pen, (left, top), text, colour, 14) + _GAP
    return legend.crop((0, 0, _SHEET_WIDTH, top + _LINE + _GAP))


def _fitted(text: str, width: int) -> str:
    """Shortens a text to `width` pixels from the left, since the end of a name says most."""
    text = printable(text).replace("\n", " ")[-200:]
    while font(13).getlength(text) > width:
        text = "…" + text[2:]
    return text
