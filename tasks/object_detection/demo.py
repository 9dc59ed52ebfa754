"""Generated shapes, labelled in YOLO's format."""

from pathlib import Path

from ..shapes import CLASSES, scenes

_SIZE = 256, 192


def write_demo_boxes(folder: Path) -> None:
    (folder / "classes.txt").write_text("\n".join(CLASSES))
    for split, stem, scene in scenes({"train": 200, "val": 60}, _SIZE, 6, (28, 84)):
        lines = []
        for name, (left, top, right, bottom) in scene.boxes:
            box = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            shares = (f"{it / side:.5f}" for it, side in zip(box, _SIZE * 2, strict=True))
            lines.append(f"{CLASSES.index(name)} {' '.join(shares)}\n")
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        scene.picture.save(folder / "images" / split / f"{stem}.jpg")
        (folder / "labels" / split / f"{stem}.txt").write_text("".join(lines))
