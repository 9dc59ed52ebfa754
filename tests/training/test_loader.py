from typing import Any, NamedTuple

import numpy as np
import pytest
import torch

from sweeper.data.cache.reader import PixelReader
from sweeper.training.knobs import LOOP_KNOBS
from sweeper.training.loader import Loader, Transfer


class Pair(NamedTuple):
    image: Any
    size: int


@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
def test_a_named_tuple_reaches_the_device_with_its_names(zeros):
    class Samples:
        def __len__(self):
            return 2

        def load(self, index, rng):
            return Pair(zeros(3), index), Pair(zeros(1), index)

    knobs, cpu = {knob.name: knob.default for knob in LOOP_KNOBS}, torch.device("cpu")
    loader = Loader(
        Samples(), PixelReader(), knobs, seed=0, is_training=False, device=cpu, beat=lambda: None
    )
    batch = Transfer(cpu)(next(loader.batches(0)))
    assert batch.inputs.image.shape == (2, 3)
    assert batch.targets.size.tolist() == [0, 1]
