"""The global random generators, which a user's data set and the model's dropout both draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_generators(seed: int) -> None:
    """Seed Python, NumPy and torch on the CPU only. `torch.manual_seed` would seed GPUs too."""
    random.seed(seed)
    np.random.seed(seed ^ 0x9E3779B9)  # it and torch's are one algorithm, and would draw alike
    torch.default_generator.manual_seed(seed)


@contextmanager
def generators_kept() -> Iterator[None]:
    """Restore the generators afterwards, so that what is seeded or drawn inside leaves no trace."""
    python, numpy, cpu = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(cpu)
