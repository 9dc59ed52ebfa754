"""What several GPUs mean for one configuration. Each runs one rank of a data-parallel training."""

import re
from collections.abc import Iterable, Mapping

from sweeper.config.knobs import Knob, KnobValue, parse_integer
from sweeper.config.space import Choice, Domain, Range

RANKS_KNOB = "gpus_per_trial"
MOST_RANKS = 1024
RANKS = Knob(RANKS_KNOB, 1, "GPUs, or else CPU ranks, that train it", minimum=1, maximum=MOST_RANKS)
LR_POWERS = {"none": 0.0, "sqrt": 0.5, "linear": 1.0}


def ranks_of(knobs: Mapping[str, KnobValue]) -> int:
    """How many processes train a configuration."""
    return int(knobs.get(RANKS_KNOB, 1))


def rank_counts(domain: Domain | None, baseline: Mapping[str, KnobValue]) -> set[int]:
    """The numbers of ranks that a sweep may use."""
    values: Iterable[KnobValue] = domain.values if isinstance(domain, Choice) else ()
    if isinstance(domain, Range):
        values = range(int(domain.low), int(domain.high) + 1)
    return {ranks_of(baseline), *map(int, values)}


def global_batch_size(knobs: Mapping[str, KnobValue]) -> int:
    """The samples in one optimizer step, over all ranks."""
    return int(knobs["batch_size"]) * ranks_of(knobs)


def effective_lr(knobs: Mapping[str, KnobValue]) -> float:
    """The learning rate after `lr_scaling`."""
    power = LR_POWERS[str(knobs.get("lr_scaling", "none"))]
    return float(knobs["lr"]) * float(ranks_of(knobs) ** power)


def step_facts(knobs: Mapping[str, KnobValue]) -> dict[str, float]:
    """What the optimizer sees. Empty unless sweeper's own loop does the training."""
    if knobs.get("lr_scaling") not in LR_POWERS or not {"lr", "batch_size"} <= set(knobs):
        return {}
    return {"global_batch_size": global_batch_size(knobs), "effective_lr": effective_lr(knobs)}


def describe_step(knobs: Mapping[str, KnobValue]) -> str | None:
    """A sentence on the global batch and learning rate, if there are several ranks."""
    if ranks_of(knobs) == 1 or not step_facts(knobs):
        return None
    scaling = knobs["lr_scaling"]
    scaled = "not scaled" if scaling == "none" else f"lr={knobs['lr']:g} with {scaling} scaling"
    return (
        f"{ranks_of(knobs)} ranks with {knobs['batch_size']} samples each make a global batch of "
        f"{global_batch_size(knobs)}. The learning rate is {effective_lr(knobs):g} ({scaled})."
    )


def parse_rank_counts(text: str) -> tuple[int, ...]:
    """Read `--ranks 1,2,4`."""
    words = re.split(r"[,\s]+", text.strip(" []").rstrip(","))
    return tuple(parse_integer(word, "a count of ranks", 1, MOST_RANKS) for word in words)
