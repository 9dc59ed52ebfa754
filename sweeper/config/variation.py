"""Changing one knob of a configuration so that the comparison is fair."""

import math
import re

from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.space import Choice, Space

# TAO's names, which our own task and commands around TAO share.
FRAMES_KNOB, STRIDE_KNOB = "rgb_seq_length", "sample_rate"

_BATCH_SIZE = re.compile(r"(^|[_./-])(batch|batch[_-]?size|bs)(_per_(gpu|device))?$|^b$", re.I)
_LEARNING_RATE = re.compile(r"(^|[_./-])(lr0?|learning[_-]?rate)$", re.I)


def is_batch_size(name: str) -> bool:
    """Whether a knob sets the batch size. A command's knobs can be told only by their names."""
    return bool(_BATCH_SIZE.search(name))


def is_tuning_knob(name: str) -> bool:
    """Whether a knob tunes the optimizer's steps, and leaves the model and its input alone."""
    return is_batch_size(name) or bool(_LEARNING_RATE.search(name))


def varied(space: Space, drawn: KnobValues, name: str, value: KnobValue) -> KnobValues:
    """`drawn` with one knob changed, and all else kept equal.

    Consecutive frames span `frames × stride` of a video. With the stride kept, more frames would
    also mean a longer window, so the stride moves to the allowed value that best keeps the window.
    """
    changed = drawn | {name: value}
    is_windowed = drawn.get("sample_strategy") == "consecutive" and STRIDE_KNOB in drawn
    if name != FRAMES_KNOB or not is_windowed or isinstance(drawn[STRIDE_KNOB], str):
        return changed
    wanted = float(drawn[name]) * float(drawn[STRIDE_KNOB]) / float(value)
    strides = space.domains[STRIDE_KNOB]
    allowed = strides.values if isinstance(strides, Choice) else (strides.tidy(wanted),)
    nearest = min(
        (drawn[STRIDE_KNOB], *allowed), key=lambda stride: abs(math.log(float(stride) / wanted))
    )
    return changed | {STRIDE_KNOB: nearest}
