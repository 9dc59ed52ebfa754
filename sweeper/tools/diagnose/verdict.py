"""The bottleneck: of the things that an epoch waits for, the slowest."""

from sweeper.config.loading import Bottleneck, slowest_stage
from sweeper.state.profile import EpochTiming, Profile, StageTimes

NOTABLE_STALL = 0.15  # of an epoch


def bottleneck(profile: Profile, pace: EpochTiming) -> Bottleneck:
    return "validation" if pace.val_time_s > pace.epoch_time_s else slowest_part(profile.train)


def slowest_part(parts: StageTimes) -> Bottleneck:
    if is_loader_bound(parts):
        return slowest_stage(parts.load, transfer_s=0.0)
    on_device: dict[Bottleneck, float] = {
        "compute": parts.floor_s,
        "augment": parts.device_augment_s,
        "transfer": parts.transfer_s,
    }
    return max(on_device, key=on_device.__getitem__)


def is_loader_bound(parts: StageTimes) -> bool:
    return parts.loader_s > parts.device_s


def stall_share(profile: Profile, pace: EpochTiming) -> float:
    """The share of an epoch that goes to feeding the model. More than that takes is noise."""
    train = profile.train
    feeding_s = train.loader_s + train.device_s - train.floor_s
    beyond_floor_s = max(0.0, pace.epoch_time_s - train.floor_s)
    return (
        beyond_floor_s if is_loader_bound(train) else min(beyond_floor_s, feeding_s)
    ) / pace.epoch_time_s
