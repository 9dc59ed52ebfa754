"""Which epochs count as a measurement of their trial's epoch time."""

from sweeper.state.events import Epoch, Timing

_SAME_SHARE = 0.05


def reads_like_whole_set(epoch: Epoch, timing: Timing | None, is_on_subset: bool) -> bool:
    """Whether an epoch hit the cache as often as one on the whole data set would.

    A subset may fit the cache or RAM where the whole set would not, and other sizes may have taken
    the cache's room. Such an epoch says less than the probe that allowed for it.
    """
    if timing is None or timing.cache is None or epoch.split is None:
        return True
    is_cached_alike = abs(epoch.split.load.miss_share - timing.cache.miss_share) <= _SAME_SHARE
    return is_cached_alike and not (is_on_subset and timing.cache.disk_share > _SAME_SHARE)
