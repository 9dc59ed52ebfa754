from collections import UserDict, deque
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from torchvision import tv_tensors

from sweeper.data.cache.reader import PixelReader
from sweeper.training.custom.datasets import problems_of
from sweeper.training.knobs import LOOP_KNOBS
from sweeper.training.loader import Loader
from sweeper.training.task import OnHost


class Pair(NamedTuple):
    image: Any
    size: int


class Features(UserDict):
    """As Hugging Face's BatchFeature, whose `to` changes it in place."""

    def to(self, device):
        raise AssertionError("it would change the batch, and wait for the device")


class Frozen(Mapping):
    def __init__(self, **parts):
        self._parts = parts

    def __getitem__(self, key):
        return self._parts[key]

    def __iter__(self):
        return iter(self._parts)

    def __len__(self):
        return len(self._parts)


class Wrapped(Frozen, MutableMapping):
    def __setitem__(self, key, part):
        self._parts[key] = part

    def __delitem__(self, key):
        del self._parts[key]


@dataclass(frozen=True, slots=True)
class Record:
    image: Any
    size: int
    mask: Any = None


class Movable:
    def __init__(self, image, size):
        self.image, self.size, self.dtype = image, size, torch.float32

    def to(self, device):
        return Movable(self.image.to(device), self.size)


def first_batch(samples, workers=0):
    class Samples:
        def __len__(self):
            return len(samples)

        def load(self, index, rng):
            return samples[index], samples[index]

    knobs = {knob.name: knob.default for knob in LOOP_KNOBS} | {"workers": workers}
    cpu = torch.device("cpu")
    loader = Loader(
        Samples(), PixelReader(), knobs, seed=0, is_training=False, device=cpu, beat=lambda: None
    )
    [batch] = loader.batches(0)
    loader.close()
    return batch


def read_only(**parts):
    return MappingProxyType(parts)


def part(container, name):
    return container[name] if isinstance(container, Mapping) else getattr(container, name)


@pytest.mark.parametrize(("zeros", "workers"), [(np.zeros, 0), (torch.zeros, 1)])
@pytest.mark.parametrize(
    "make", [dict, Pair, Features, Frozen, Wrapped, read_only, Record, Movable]
)
def test_a_container_reaches_the_device_with_its_class(make, zeros, workers):
    samples = [make(image=zeros(3), size=size) for size in range(2)]
    assert problems_of([(samples[0], 0)], [(samples[1], 0)]) == []
    batch = first_batch(samples, workers)
    moved = batch.resized(5).map(lambda it: it.to("meta"))
    for container in moved.inputs, moved.targets:
        assert type(container) is type(samples[0])
        assert part(container, "image").shape == (5, 3)
        assert part(container, "image").is_meta and part(container, "size").is_meta
    assert part(batch.targets, "size").tolist() == [0, 1]
    assert batch.size_bytes == 4 * (zeros(3).nbytes + 8)
    assert part(samples[0], "image").shape == (3,)


@pytest.mark.parametrize("workers", [0, 1])
def test_tv_tensors_keep_their_class_and_what_they_know(workers):
    def sample(side):
        boxes = tv_tensors.BoundingBoxes([[0, 0, 2, 2]], format="XYWH", canvas_size=(side, 4))
        return deque([tv_tensors.Image(torch.ones(3, 4, 4)), boxes])

    batch = first_batch([sample(4), sample(4)], workers).resized(3)
    image, boxes = batch.map(lambda it: it.to("meta")).inputs
    assert (type(image), image.shape, image.is_meta) == (tv_tensors.Image, (3, 3, 4, 4), True)
    assert (boxes.format.name, boxes.canvas_size, boxes.shape) == ("XYWH", (4, 4), (3, 1, 4))
    # No one canvas size would be right.
    assert type(first_batch([sample(4), sample(9)]).inputs[1]) is torch.Tensor


def test_texts_are_repeated_with_their_samples():
    samples = [({"image": torch.ones(2), "prompt": text}, text) for text in ("cat", "dog")]
    parts, names = first_batch(samples).resized(3).inputs
    assert (len(parts["image"]), parts["prompt"], names) == (3, *[["cat", "dog", "cat"]] * 2)


def test_an_array_can_stay_on_the_host():
    batch = first_batch([OnHost(np.array([size, 7])) for size in range(2)]).resized(3)
    assert batch.map(lambda it: it.to("meta")).targets.tolist() == [[0, 7], [1, 7], [0, 7]]


@pytest.mark.parametrize(
    "samples", [[{"a": 1}, {"a": 1, "b": 2}], [[1], [1, 2]], [Record(1, 1), Record(1, 1, mask=1)]]
)
def test_no_part_of_a_sample_is_dropped_in_silence(samples):
    with pytest.raises(ValueError, match="samples differ"):
        first_batch(samples)
