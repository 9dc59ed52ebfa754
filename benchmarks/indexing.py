"""Indexing 200,000 images against 20,000: is the cost of an image the same?

python -m benchmarks.indexing [--images N]
"""

import argparse
import io
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from sweeper.config.data_options import DataOptions
from sweeper.data.index import DataRequest
from sweeper.training.registry import load_task

MOST_GROWTH = 1.5  # of an image's time or memory, at ten times the images
BOXES = 7
CASES = {
    "class folders": ("image_classification", "images"),
    "YOLO text": ("object_detection", "."),
    "COCO JSON": ("object_detection", "."),
    "masks": ("segmentation", "."),
}
OPTIONS = {"YOLO text": {"format": "yolo"}, "COCO JSON": {"format": "coco"}}


def encoded(image, kind):
    image.save(content := io.BytesIO(), kind)
    return content.getvalue()


def write_set(root, count):
    """Small images, so that what is measured is the bookkeeping. Frame numbers recur by folder."""
    jpeg = encoded(Image.effect_noise((64, 48), 40).convert("RGB"), "JPEG")
    mask = encoded(Image.linear_gradient("L").resize((64, 48)).point(lambda it: it // 64), "PNG")
    images, boxes = [], []
    for number in range(count):
        folder = f"scene{number // 100 % 10}/take{number // 1000}"
        stem, kinds = f"{folder}/{number % 100}", [(number + it) % 20 for it in range(BOXES)]
        comment = b"\xff\xfe\x00\x0a" + b"%08d" % number  # so that no two files are the same
        for name, content in {
            f"images/{stem}.jpg": jpeg[:2] + comment + jpeg[2:],
            f"labels/{stem}.txt": b"".join(b"%d .5 .5 .2 .2\n" % it for it in kinds),
            f"masks/{stem}.png": mask,
        }.items():
            if number % 100 == 0:
                (root / name).parent.mkdir(parents=True)
            (root / name).write_bytes(content)
        images.append({"id": number, "file_name": f"{stem}.jpg", "width": 64, "height": 48})
        boxes += [
            {"image_id": number, "category_id": kind, "bbox": [8, 8, 20.5, 20.5]} for kind in kinds
        ]
    categories = [{"id": it, "name": f"class {it}"} for it in range(20)]
    content = {"images": images, "annotations": boxes, "categories": categories}
    (root / "instances.json").write_text(json.dumps(content))


def measure(case, root):
    name, folder = CASES[case]
    task, started = load_task(name), time.process_time()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    data = task.read_data(DataRequest(root / folder, options=DataOptions(OPTIONS.get(case))))
    grown_bytes = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    print(json.dumps([len(data.train) + len(data.val), time.process_time() - started, grown_bytes]))


def run(*arguments):
    """In a process of its own, as a peak of memory is inherited."""
    command = [sys.executable, "-m", "benchmarks.indexing", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=200_000)
    parser.add_argument("--step", help=argparse.SUPPRESS)
    parser.add_argument("--root", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.step == "write":
        return write_set(arguments.root, arguments.images)
    if arguments.step:
        return measure(arguments.step, arguments.root)
    growths = []
    with tempfile.TemporaryDirectory() as scratch:
        roots = {it: Path(scratch) / str(it) for it in (arguments.images // 10, arguments.images)}
        for count, root in roots.items():
            run("--step", "write", "--root", root, "--images", count)
        for case in CASES:
            few, many = (json.loads(run("--step", case, "--root", it)) for it in roots.values())
            assert [few[0], many[0]] == list(roots)
            growths += [many[it] / few[it] / 10 for it in (1, 2)]
            print(
                f"{case}: {many[1]:.0f} s of CPU and {many[2] / 2**20:.0f} MiB; an image takes "
                f"{growths[-2]:.2f}× the time and {growths[-1]:.2f}× the memory",
                flush=True,
            )
    return sys.exit(max(growths) > MOST_GROWTH)


if __name__ == "__main__":
    main()
