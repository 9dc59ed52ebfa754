"""The time of an epoch, from a part of one."""

import pytest

from sweeper.script.hook import Pass
from sweeper.tools.watch.pace import pace_of


def simulated(workers, load_s, compute_s, steps=200, first_step_s=0.0, name="1"):
    """The states of a pass whose workers each keep two batches ahead."""
    states, given_at, ready_at, now, wait_s, start_s = [], [], [], 0.0, 0.0, 0.0
    for step in range(steps):
        if workers:
            free_at = ready_at[step - workers] if step >= workers else 0.0
            asked_at = given_at[step - 2 * workers] if step >= 2 * workers else 0.0
            ready_at.append(max(free_at, asked_at) + load_s)
        waited_s = max(0.0, ready_at[step] - now) if workers else load_s
        now, wait_s, start_s = now + waited_s, wait_s + waited_s, start_s or waited_s
        given_at.append(now)
        figures = step + 1, steps, steps, None, step, 0, 0.0, now, now, wait_s, start_s
        states.append(Pass(name, "train", *figures, workers, False))
        now += compute_s + (0.0 if step else first_step_s)
    return states


@pytest.mark.parametrize("workers", [0, 2, 8])
@pytest.mark.parametrize(("load_s", "compute_s"), [(1.0, 0.01), (0.01, 0.1)])
@pytest.mark.parametrize("seen", [37, 42])
def test_neither_a_slow_first_step_nor_bursts_of_batches_skew_it(workers, load_s, compute_s, seen):
    warm = simulated(workers, load_s, compute_s)[-1]
    cold = simulated(workers, load_s, compute_s, first_step_s=20.0)[:seen]
    pace = pace_of([cold], 2 * workers)
    assert pace.is_estimated
    assert pace.time_s == pytest.approx(warm.time_s, rel=0.03)
    assert pace.wait_share == pytest.approx(warm.wait_s / warm.time_s, abs=0.03)


def test_whole_epochs_after_the_first_are_taken_as_they_were():
    first, second = simulated(0, 1, 1, 5, first_step_s=9), simulated(0, 1, 1, 5, name="2")
    pace = pace_of([first, second, simulated(0, 9, 9, 5, name="3")[:2]], 0)
    assert (pace.time_s, pace.is_estimated) == (second[-1].time_s, False)


def test_less_than_a_round_of_the_workers_gives_no_time():
    assert pace_of([simulated(8, 1.0, 0.01)[:8]], 16) is None
