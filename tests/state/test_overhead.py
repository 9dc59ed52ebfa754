import pytest

from sweeper.base.record import updated
from sweeper.state.events import Score
from sweeper.state.overhead import Arrival, Overhead, overhead_of
from tests.support.simulation import make_epoch

FIRST, SECOND, THIRD = make_epoch(1, time_s=3, is_steady=False), make_epoch(2), make_epoch(3)
SCORED = updated(THIRD, score=Score(metric=0.5))


# Each job starts in 4 s, and saves for 0.5 s after an epoch.
@pytest.mark.parametrize(
    ("arrivals", "busy_s", "expected"),
    [
        ([(FIRST, 7.5), (SECOND, 9), (THIRD, 10.5)], 10.5, Overhead(4.5, 2, 0.5)),
        ([(FIRST, 7.5), (SECOND, 9), (SCORED, 30.5)], 30.5, Overhead(4.5, 2, 0.5)),
        ([(FIRST, 7.5)], 7.5, Overhead(4.5, None, None)),
        ([(SCORED, 25.5)], 25.5, Overhead(None, None, None)),
        ([(updated(FIRST, cache_fill_s=9), 16.5), (SECOND, 18)], 18, Overhead(4.5, None, 0.5)),
        ([(FIRST, None), (SECOND, 9), (THIRD, 10.5)], 10.5, Overhead(5, 2, 0.5)),
        ([(make_epoch(1, time_s=60), 4), (SECOND, 5.5)], 5.5, None),
        ([(FIRST, 7.5), (updated(SECOND, is_trained=False), 7.5)], 7.5, None),
        ([], 4, None),
    ],
    ids=["plain", "scored", "one", "one scored", "filling", "late", "restored", "early", "probe"],
)
def test_a_job_shows_only_the_overheads_that_it_can(arrivals, busy_s, expected):
    assert overhead_of([Arrival(*it) for it in arrivals], busy_s) == expected


def test_a_lone_epoch_is_compared_with_those_of_earlier_jobs():
    assert overhead_of([Arrival(FIRST, 7.5)], 7.5, [SECOND]).warm_up_s == 2
