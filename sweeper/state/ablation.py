"""A ladder: one trial again with other values of one knob, to settle what that knob does."""

from typing import Annotated

from pydantic import Field

from sweeper.base.record import Record
from sweeper.config.knobs import KnobValues


class Variant(Record):
    knobs: KnobValues
    drawn: KnobValues


class Ablation(Record):
    knob: str
    around: int  # the trial whose other knobs are kept
    variants: Annotated[tuple[Variant, ...], Field(alias="rungs")]
