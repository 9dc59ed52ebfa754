import pytest

from sweeper.base.record import updated
from sweeper.config.loading import Fetches, LoadCost, TimeSplit
from sweeper.state.events import Timing
from sweeper.state.open_job import reads_like_whole_set
from tests.support.simulation import cache_forecast, make_epoch


@pytest.mark.parametrize(
    ("whole_set", "misses", "is_on_subset", "counts"),
    [
        (cache_forecast(), 0, True, True),
        (cache_forecast(), 5, False, False),
        (cache_forecast(miss_share=0.7), 0, True, False),
        (cache_forecast(miss_share=0.7), 7, False, True),
        (cache_forecast(disk_share=0.5), 0, True, False),
        (cache_forecast(disk_share=0.5), 0, False, True),
    ],
)
def test_an_epoch_times_its_trial_only_if_it_read_as_the_whole_set_would(
    whole_set, misses, is_on_subset, counts
):
    load = LoadCost(hits=Fetches(count=10 - misses), misses=Fetches(count=misses))
    split = TimeSplit(total_s=1, data_wait_s=0, transfer_s=0, load=load)
    timing = Timing(epoch_time_s=1, val_time_s=0, startup_s=0, is_whole_pass=False, cache=whole_set)
    assert reads_like_whole_set(updated(make_epoch(1), split=split), timing, is_on_subset) == counts
