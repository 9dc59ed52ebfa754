"""A job that is running, and how far its times can be trusted."""

from dataclasses import dataclass

from sweeper.core.events import JobKind, Stage, Timing
from sweeper.core.hardware import Hardware, Node
from sweeper.core.knobs import KnobValues
from sweeper.core.trial import Reading, Trust


@dataclass
class OpenJob:
    trial: int
    kind: JobKind
    stage: Stage
    node: Node
    ranks: int
    started_s: float  # of the budget
    epochs: int  # that it is to train
    sitting: int
    train_share: float
    speed: KnobValues | None = None
    seed: int | None = None
    sets_pace: bool = False
    has_neighbour: bool = False  # at any time since its last report
    timing: Timing | None = None
    timing_reading: Reading | None = None

    def reading(
        self,
        epoch_time_s: float,
        device_name: str,
        usual: Hardware,
        is_whole_pass: bool,
        most: Trust = Trust.ALONE_WHOLE_PASS,
    ) -> Reading:
        slot = self.node.describe_slot(device_name)
        is_usual = device_name == usual.device_name and slot == usual.slot_description
        trust = self._trust(is_whole_pass) if is_usual else Trust.OTHER_HARDWARE
        return Reading(epoch_time_s, min(trust, most), slot, self.sitting)

    def _trust(self, is_whole_pass: bool) -> Trust:
        if self.stage == "plan" and not is_whole_pass:  # a few steps, as the workers were starting
            return Trust.PROBE
        if self.has_neighbour:
            return Trust.BESIDE_OTHERS
        return Trust.ALONE_WHOLE_PASS if is_whole_pass else Trust.ALONE_SCALED_UP
