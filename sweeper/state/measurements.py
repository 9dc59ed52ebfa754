"""What a job's measurements are worth to its trial."""

from sweeper.state.events import Epoch, Timing, Usage

_SAME_SHARE = 0.05


def reads_like_whole_set(epoch: Epoch, timing: Timing | None, is_on_subset: bool) -> bool:
    """A subset may fit the cache or RAM where the whole set would not, and other sizes may have
    taken the cache's room. Such an epoch says less than the probe that allowed for it."""
    if timing is None or timing.cache is None or epoch.split is None:
        return True
    is_cached_alike = abs(epoch.split.load.miss_share - timing.cache.miss_share) <= _SAME_SHARE
    return is_cached_alike and not (is_on_subset and timing.cache.disk_share > _SAME_SHARE)


def merged_usage(old: Usage, new: Usage) -> Usage:
    """The highest peaks, and the newest means."""
    figures = old.model_dump(exclude_none=True)
    for name, value in new.model_dump(exclude_none=True).items():
        figures[name] = max(value, figures.get(name, 0)) if name.startswith("peak_") else value
    return Usage(**figures)
