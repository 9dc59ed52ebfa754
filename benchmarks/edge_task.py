"""A real training whose accuracy, time and RAM all rise with `frames` times `size`."""

import time

import numpy as np

from sweeper.config.knobs import Knob
from sweeper.data.index import DataIndex, Item
from sweeper.training.task import ClassificationTask

CLASSES = 8
BYTES_A_VIEW = 8 * 2**20


class EdgeTask(ClassificationTask):
    knobs = (
        Knob("frames", 1, "Views of a sample", minimum=1, cost="grows"),
        Knob("size", 1, "Views of a frame", minimum=1, cost="grows"),
    )

    def write_demo_data(self, folder):
        (folder / "nothing").touch()  # samples are drawn as they are needed

    def read_data(self, request):
        items = [Item(str(index), str(index % CLASSES), "") for index in range(4000)]
        return DataIndex("drawn", items[:2000], items[2000:])

    def samples(self, data, knobs, split, reader):
        return NoisyViews(len(data.items(split)), knobs["frames"] * knobs["size"])

    def build_model(self, data, knobs, weights):
        from torch import nn

        views = knobs["frames"] * knobs["size"]
        model = nn.Linear(CLASSES, CLASSES)
        model.buffers_of_views = np.ones(views * BYTES_A_VIEW, np.uint8)
        model.register_forward_pre_hook(lambda *_: time.sleep(views * 1e-4))
        return model


class NoisyViews:
    """Each sample is the mean of `views` noisy looks at its class."""

    def __init__(self, count, views):
        self.count, self.noise = count, 3 / views**0.5

    def __len__(self):
        return self.count

    def load(self, index, rng):
        features = rng.normal(0, self.noise, CLASSES).astype(np.float32)
        features[index % CLASSES] += 1
        return features, index % CLASSES
