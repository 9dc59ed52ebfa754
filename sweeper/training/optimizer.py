"""The optimizers, and the learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Mapping

import torch

from sweeper.config.knobs import KnobValues
from sweeper.config.ranks import effective_lr

_WARM_UP_SHARE = 0.2


def new_optimizer(
    model: torch.nn.Module, knobs: KnobValues, factors: Mapping[str, float]
) -> torch.optim.Optimizer:
    """Build the optimizer. It is fused, or a gradient scaler would wait for the GPU every step."""
    by_factor, lr = defaultdict(list), effective_lr(knobs)
    for name, parameter in model.named_parameters():
        by_factor[factors.get(name, 1.0)].append(parameter)
    groups = [{"params": members, "peak_lr": factor * lr} for factor, members in by_factor.items()]
    if knobs["optimizer"] == "adamw":
        return torch.optim.AdamW(groups, lr, weight_decay=0.01, fused=True)
    sgd = torch.optim.SGD(groups, lr, momentum=0.9, weight_decay=5e-4, fused=True)  # as TAO's
    for parameter in model.parameters():  # or it is uninitialised if a scaler skips the first step
        sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return sgd


def lr_factor(progress: float) -> float:
    """A linear warm-up, then a cosine down to zero, over a run of any length."""
    if progress < _WARM_UP_SHARE:
        return progress / _WARM_UP_SHARE
    return (1 + math.cos(math.pi * (progress - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))) / 2
