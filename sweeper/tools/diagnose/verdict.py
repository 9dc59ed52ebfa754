"""Finding the bottleneck: the slowest of the stages that an epoch waits for."""

from sweeper.config.loading import Bottleneck, slowest_stage
from sweeper.state.profile import EpochTiming, Profile, StageTimes


def bottleneck(profile: Profile, timing: EpochTiming) -> Bottleneck:
    """Validation if it takes longer than training, or else training's slowest stage."""
    return "validation" if timing.val_time_s > timing.epoch_time_s else slowest_part(profile.train)


def slowest_part(times: StageTimes) -> Bottleneck:
    """The slowest stage of one pass, on the slower of the loader and the device."""
    if is_loader_bound(times):
        return slowest_stage(times.load, transfer_s=0.0)
    on_device: dict[Bottleneck, float] = {
        "compute": times.floor_s,
        "augment": times.device_augment_s,
        "transfer": times.transfer_s,
    }
    return max(on_device, key=on_device.__getitem__)


def is_loader_bound(times: StageTimes) -> bool:
    """Whether the loader makes batches more slowly than the device takes them."""
    return times.loader_s > times.device_s
