"""An ablation: one trial repeated with other values of one knob, to measure what it does."""

from typing import Annotated

from pydantic import Field

from sweeper.base.record import Record
from sweeper.config.knobs import KnobValues


class Variant(Record):
    """One configuration of an ablation."""

    knobs: KnobValues  # canonicalised by the task
    drawn: KnobValues  # the point in the space


class Ablation(Record):
    """What `explain --measure` is to train and time."""

    knob: str
    around: int  # the trial whose other knobs are kept
    variants: Annotated[tuple[Variant, ...], Field(alias="rungs")]
