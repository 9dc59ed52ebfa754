"""A reader's folder: tiny data under the names that the manual's commands use."""

import shutil

import numpy as np

from tests.docs.manual import ROOT
from tests.support.frame_sets import write_frame_set
from tests.support.image_sets import kitti, picture, save, write
from tests.tao.specs import TINY


def write_workplace(folder):
    write_frame_set(folder / "videos", (352, 264), train=4, val=2, frames=2)
    for split in ("train", "val"):
        for name in (f"{split}-a", f"{split}-b"):
            picture(folder / "images" / split / "image" / f"{name}.png", (660, 550))
            write(folder / "images" / split / "label" / f"{name}.txt", kitti("car", (8, 8, 90, 70)))
            picture(folder / "camvid" / split / f"{name}.png")
            mask = np.arange(800, dtype=np.uint8).reshape(20, 40) % 12
            save(folder / "camvid" / f"{split}annot" / f"{name}.png", mask)
    spec = TINY.replace("/data/first", str(folder / "images" / "train"))
    write(folder / "spec.txt", spec.replace("/data/second", str(folder / "images" / "val")))
    for name, rate in (("one", 48), ("eight", 306)):
        lines = (f"epoch {it} took {14_400 / rate:.0f}s, {rate} samples/s\n" for it in range(1, 5))
        write(folder / f"{name}.log", "".join(lines))
    write(folder / "train.py", "")
    # In place of the sweep of that spec, which would take minutes: its pick.
    write(folder / "sweep", "task: object_detection\nepochs: 4\nknobs: {batch_size: 4}\n")


def add_sweeps(folder):
    for name in ("example", "SWEEP"):
        shutil.copytree(ROOT / "results" / "example", folder / "results" / name)
