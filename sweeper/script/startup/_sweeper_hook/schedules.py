"""Shortens a schedule whose steps were counted from `len(dataset)`, which stays whole."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from . import cutting

_FEWEST_STEPS = 4  # with fewer, a count of epochs could be taken for one of steps
_WHOLE_RUN = ("total_steps", "T_max", "total_iters")


def attach(schedulers: Any, epochs: int) -> None:
    """Wraps the classes of `torch.optim.lr_scheduler` that are told the length of the run."""
    for name in ("OneCycleLR", "CosineAnnealingLR", "LinearLR", "PolynomialLR"):
        if hasattr(schedulers, name):
            _wrap(getattr(schedulers, name), epochs)


def _wrap(kind: Any, epochs: int) -> None:
    build = kind.__init__

    @functools.wraps(build)
    def build_shorter(*arguments: Any, **named: Any) -> None:
        given = inspect.signature(build).bind(*arguments, **named)
        whole, kept = cutting.latest_lengths
        for name, passes in (*((it, epochs) for it in _WHOLE_RUN), ("steps_per_epoch", 1)):
            steps = given.arguments.get(name)
            # The script may have rounded each epoch's last batch up or down.
            if whole >= _FEWEST_STEPS and steps and abs(steps - passes * whole) <= passes:
                given.arguments[name] = passes * kept
        build(*given.args, **given.kwargs)

    kind.__init__ = build_shorter
