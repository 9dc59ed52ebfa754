"""A job that is running, and how far its times can be trusted."""

from dataclasses import dataclass, field

from sweeper.config.knobs import KnobValues
from sweeper.state.events import Epoch, JobKind, Stage, Timing
from sweeper.state.hardware import Hardware, Node
from sweeper.state.overhead import Arrival
from sweeper.state.trial import Measurement, Quality

_SAME_SHARE = 0.05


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
    launch: int
    train_share: float
    speed: KnobValues | None = None
    seed: int | None = None
    sets_pace: bool = False
    has_neighbour: bool = False  # at any time since its last report
    timing: Timing | None = None
    timing_measurement: Measurement | None = None
    arrivals: list[Arrival] = field(default_factory=list)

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
        return Measurement(epoch_time_s, min(quality, most), slot, self.launch)

    def _quality(self, is_whole_pass: bool) -> Quality:
        if self.stage == "plan" and not is_whole_pass:  # a few steps, as the workers were starting
            return Quality.PROBE
        if self.has_neighbour:
            return Quality.BESIDE_OTHERS
        return Quality.ALONE_WHOLE_PASS if is_whole_pass else Quality.ALONE_SCALED_UP


def reads_like_whole_set(epoch: Epoch, timing: Timing | None, is_on_subset: bool) -> bool:
    """Whether an epoch hit the cache as often as one on the whole data set would.

    A subset may fit the cache or RAM where the whole set would not, and other sizes may have taken
    the cache's room. Such an epoch says less than the probe that allowed for it.
    """
    if timing is None or timing.cache is None or epoch.split is None:
        return True
    is_cached_alike = abs(epoch.split.load.miss_share - timing.cache.miss_share) <= _SAME_SHARE
    return is_cached_alike and not (is_on_subset and timing.cache.disk_share > _SAME_SHARE)
