from hypothesis import given
from hypothesis import strategies as st

from sweeper.state.events import Usage
from sweeper.state.front import PickCriteria, Point, beats_chance, front_of, pick_from, points_of
from sweeper.state.trial import Measurement, Quality, Trial
from tests.support.simulation import make_epoch


def as_points(rows):
    return [
        Point(Trial(number, {}, {}, usage=Usage(peak_ram_bytes=ram)), metric / 20, time_s)
        for number, (metric, time_s, ram) in enumerate(rows)
    ]


points = st.lists(
    st.tuples(st.integers(0, 20), st.integers(1, 12), st.none() | st.integers(1, 9)), max_size=25
).map(as_points)
criteria = st.builds(
    PickCriteria,
    st.none() | st.floats(0, 0.5),
    st.none() | st.floats(0, 1),
    st.none() | st.integers(1, 12),
    st.none() | st.integers(1, 9),
)


def covers(one, other):
    return one.metric >= other.metric and one.epoch_time_s <= other.epoch_time_s


@given(points)
def test_the_front_covers_every_point_and_none_of_its_own(points):
    front = front_of(points)
    assert all(any(covers(best, point) for best in front) for point in points)
    assert not any(covers(one, other) for one in front for other in front if one is not other)
    assert [it.epoch_time_s for it in front] == sorted(it.epoch_time_s for it in front)


@given(points, st.randoms(use_true_random=False))
def test_the_order_of_trials_does_not_matter(points, rng):
    assert front_of(rng.sample(points, len(points))) == front_of(points)


@given(points, criteria)
def test_the_pick_is_the_fastest_allowed_point_near_the_best(points, criteria):
    allowed = [
        point
        for point in points
        if point.metric >= (criteria.min_metric or 0) - 1e-9
        and point.epoch_time_s <= (criteria.max_epoch_time_s or 99)
        and (point.trial.usage.peak_ram_bytes or 50) <= (criteria.max_ram_bytes or 99)
    ]
    pick = pick_from(points, criteria)
    if not allowed:
        assert pick is None
        return
    floor = max(it.metric for it in allowed) - (1 if criteria.within is None else criteria.within)
    near = [point for point in allowed if point.metric >= floor - 1e-9]
    assert pick in near
    assert (pick.epoch_time_s, -pick.metric) == min((it.epoch_time_s, -it.metric) for it in near)


def test_within_is_not_lost_to_rounding():
    assert pick_from(as_points([(16, 9, 1), (14, 1, 1)]), PickCriteria(0.1)).metric == 0.7


def test_only_finished_and_timed_trials_are_points():
    timed = {"curve": (make_epoch(1),), "measurements": (Measurement(1, Quality.PROBE),)}
    trials = [
        Trial(0, {}, {}, "stopped", **timed),
        Trial(1, {}, {}, "host_oom", **timed),
        Trial(2, {}, {}, "complete", curve=timed["curve"]),
        Trial(3, {}, {}, "complete", **timed),
    ]
    assert [point.trial.number for point in points_of(trials)] == [3]


def test_noise_on_a_small_validation_set_does_not_beat_chance():
    assert not beats_chance(0.2, chance=0.1, val_count=30, trials=1)
    assert beats_chance(0.2, chance=0.1, val_count=100, trials=1)
    assert not beats_chance(0.2, chance=0.1, val_count=100, trials=50)


def test_the_margin_of_a_loss_is_a_share_of_it():
    fast, near, best = (
        Point(Trial(number, {}, {}, sign=-1), loss, 1 + number)
        for number, loss in enumerate((0.009, 0.001005, 0.001))
    )
    assert pick_from([fast, near, best], PickCriteria()) == near
