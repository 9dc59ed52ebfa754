"""A ladder: one trial again with other values of one knob, to settle what that knob does."""

from sweeper.core.knobs import KnobValues
from sweeper.core.record import Record


class Rung(Record):
    knobs: KnobValues
    drawn: KnobValues


class Ladder(Record):
    knob: str
    around: int  # the trial whose other knobs are kept
    rungs: tuple[Rung, ...]
