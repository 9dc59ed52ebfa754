import numpy as np
import pytest

from sweeper.report.statistics.intervals import ScoreIntervals
from sweeper.state.events import Score
from sweeper.state.trial import Retraining, Trial
from tests.support.simulation import Simulation, Truth


def trial_with(number, *runs):
    scores = [Score(metric=np.mean(run), groups=tuple(map(float, run))) for run in runs]
    retrainings = tuple(Retraining(seed, score=score) for seed, score in enumerate(scores))
    return Trial(number, {}, {}, "complete", retrainings=retrainings)


def test_intervals_cover_the_truth_about_as_often_as_they_say():
    rng, covered, gains_covered = np.random.default_rng(0), [], []
    for _ in range(400):
        ease = rng.uniform(0, 1, 60)  # the same samples for both trials

        def runs(accuracy, ease=ease):
            return [ease < accuracy + rng.normal(0, 0.05) for _ in range(3)]

        pick, baseline = trial_with(1, *runs(0.7)), trial_with(0, *runs(0.6))
        intervals = ScoreIntervals([pick, baseline])
        own, gain = intervals.of(pick), intervals.of_gain(pick, baseline)
        covered.append(own.low <= 0.7 <= own.high)
        gains_covered.append(gain.low <= 0.1 <= gain.high)
    assert 0.92 <= np.mean(covered) <= 0.99
    assert 0.92 <= np.mean(gains_covered) <= 0.995


def test_pairing_shows_a_small_steady_gain():
    pick = trial_with(1, *[[1] * 56 + [0] * 44] * 2)
    baseline = trial_with(0, *[[1] * 50 + [0] * 50] * 2)
    intervals = ScoreIntervals([pick, baseline])
    assert intervals.of(pick).low < baseline.metric
    assert not intervals.of_gain(pick, baseline).holds_zero


def test_one_run_gives_an_interval_over_samples_only():
    trial = trial_with(0, [1, 0] * 50)
    interval = ScoreIntervals([trial]).of(trial)
    assert (interval.covers_seeds, interval.covers_samples) == (False, True)
    assert interval.high == pytest.approx(0.6, abs=0.002)


def test_a_perfect_score_on_few_samples_is_not_certain():
    trial = trial_with(0, *[[1] * 20] * 3)
    assert 0.8 < ScoreIntervals([trial], right_or_wrong=20).of(trial).low < 0.9


@pytest.mark.parametrize(
    ("goal", "scores", "expected", "gain_reach"),
    [
        ("maximize", (0.8, 0.5), (0, 1), 1),
        ("minimize", (0.8, 0.5), (0, 0.65 + 1.906), None),  # 12.71 standard errors of 0.15
        ("maximize", (80, 50), (0, 65 + 190.6), None),
        ("maximize", (-0.5, -0.8), (-0.65 - 1.906, -0.65 + 1.906), None),
    ],
)
def test_an_interval_stays_within_what_the_metric_can_be(goal, scores, expected, gain_reach):
    def confirmed(number, *metrics):
        runs = tuple(Retraining(seed, score=Score(metric=it)) for seed, it in enumerate(metrics))
        return Trial(number, {}, {}, "complete", curve=curve, retrainings=runs)

    simulation = Simulation(chance=None, goal=goal, trials=1)
    state = simulation.run(lambda _: Truth(1, scores[0]))
    curve = state.trials[0].curve
    state.trials[:] = [confirmed(0, scores[0]), confirmed(1, *scores)]
    intervals = ScoreIntervals.for_sweep(state)
    own, gain = intervals.of(state.trials[1]), intervals.of_gain(*state.trials)
    assert (own.low, own.high) == pytest.approx(expected, rel=0.001)
    if gain_reach:
        assert (gain.low, gain.high) == (-gain_reach, gain_reach)
    else:
        assert gain.high - gain.low > 2
