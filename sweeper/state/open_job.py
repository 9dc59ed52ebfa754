"""A job that is running, and how far its times can be trusted."""

from dataclasses import dataclass

from sweeper.config.knobs import KnobValues
from sweeper.state.events import JobKind, Stage, Timing
from sweeper.state.hardware import Hardware, Node
from sweeper.state.trial import Measurement, Quality


@dataclass
class OpenJob:
    """A job that has started and not yet ended."""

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
    timing_measurement: Measurement | None = None

    def measurement(
        self,
        epoch_time_s: float,
        device_name: str,
        usual: Hardware,
        is_whole_pass: bool,
        most: Quality = Quality.ALONE_WHOLE_PASS,
    ) -> Measurement:
        """An epoch time that this job reported, with its quality: at best `most`."""
        slot = self.node.describe_slot(device_name)
        is_usual = device_name == usual.device_name and slot == usual.slot_description
        quality = self._quality(is_whole_pass) if is_usual else Quality.OTHER_HARDWARE
        return Measurement(epoch_time_s, min(quality, most), slot, self.sitting)

    def _quality(self, is_whole_pass: bool) -> Quality:
        if self.stage == "plan" and not is_whole_pass:  # a few steps, as the workers were starting
            return Quality.PROBE
        if self.has_neighbour:
            return Quality.BESIDE_OTHERS
        return Quality.ALONE_WHOLE_PASS if is_whole_pass else Quality.ALONE_SCALED_UP
