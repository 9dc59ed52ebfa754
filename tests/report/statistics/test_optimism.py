"""The correction of the pick's figures for its having been chosen."""

from copy import copy

import numpy as np
import pytest

from benchmarks.headline import Noise, measure, simulated_sweep
from sweeper.report.recommendation import default_recommendation
from sweeper.report.statistics.intervals import ScoreIntervals
from sweeper.report.statistics.optimism import _picks, optimism_of
from sweeper.state.events import ResultsInherited
from sweeper.state.front import PickCriteria, default_pick, pick_from, points_of, standing_points
from sweeper.state.inheriting import handed_on
from tests.support.scripted import Scripted


@pytest.mark.parametrize("retrains", [True, False])
def test_among_equal_trials_the_bias_is_taken_out_and_intervals_cover(retrains):
    found = measure("all alike", items=30, sweeps=120, noise=Noise(), retrains=retrains)
    for figure in ("score", "gain"):
        before, after = found[f"{figure} before"], found[f"{figure} after"]
        assert before["bias"] > 0.06
        assert abs(after["bias"]) < 3 * after["bias_error"] < 0.035
        assert after["coverage"] >= 0.88


def test_a_clear_winner_had_no_bias():
    sweep = Scripted()
    sweep.trial(40, 0.4)
    sweep.trial(10, 0.9, seeds=2, frames=8)
    bias = optimism_of(sweep.state, default_pick(sweep.state), PickCriteria())
    assert (bias.of_score, bias.of_gain) == pytest.approx((0, 0), abs=1e-9)


@pytest.mark.parametrize("seeds", [0, 2])
def test_rivals_that_a_narrowed_sweep_left_out_still_count(seeds):
    sweep = Scripted()
    sweep.trial(40, 0.3)
    sweep.trial(10, 0.62, seeds=seeds, frames=8)
    for size in range(11, 19):
        sweep.trial(size, 0.6, seeds=seeds, size=size)
    whole, kept = sweep.state, sweep.state.trials[:2]
    guides = tuple(handed_on(trial, None) for trial in whole.trials[2:])
    nothing = {"plan": None, "raised": None, "trials": (), "is_baseline_outside": False}
    inherited = ResultsInherited(source="old", launches=1, guides=guides, **nothing)
    alone, narrowed = copy(whole), copy(whole)
    alone.trials, narrowed.trials, narrowed.inherited = kept, kept, inherited
    before, after, without = (
        optimism_of(state, default_pick(whole), PickCriteria()).of_score
        for state in (whole, narrowed, alone)
    )
    assert after == pytest.approx(before)
    assert without < 1e-9 < 1e-4 < after


def test_the_bias_of_a_loss_is_that_it_is_too_low():
    sweep = Scripted(goal="minimize", chance=None)
    for time_s in (40, 30, 20):
        sweep.trial(time_s, 0.3, seeds=1, size=time_s)
    assert optimism_of(sweep.state, default_pick(sweep.state), PickCriteria()).of_score < -0.003


@pytest.mark.parametrize(
    "criteria",
    [
        PickCriteria(),
        PickCriteria(0.2),
        PickCriteria(None, min_metric=0.6),
        PickCriteria(0.05, max_epoch_time_s=10),
    ],
)
def test_the_bootstrap_chooses_as_the_sweep_does_and_always_alike(criteria):
    rng = np.random.default_rng(0)
    for _ in range(5):
        state = simulated_sweep(rng, rng.uniform(0.5, 0.8, 20), 30, Noise(), 3, 2)
        points = points_of(state.trials)
        scores = np.array([[point.objective for point in points]])
        assert points[_picks(points, scores, criteria)[0]] == pick_from(points, criteria)
        pick = pick_from(standing_points(state), criteria)
        assert optimism_of(state, pick, criteria) == optimism_of(state, pick, criteria)


def test_one_fresh_seed_each_still_shows_that_seeds_differ():
    def reach(fresh_scores):
        sweep = Scripted()
        sweep.trial(40, 0.5)
        for size, score in enumerate(fresh_scores):
            sweep.train(sweep.trial(10, 0.7, size=size), score, seed=1000)
        interval = ScoreIntervals.for_sweep(sweep.state).of(sweep.state.trials[1])
        return interval.high - interval.low

    assert reach([0.7, 0.6, 0.8]) > 2 * reach([0.7, 0.7, 0.7])


@pytest.mark.parametrize(
    ("items", "chance", "least"), [(4, None, 0.5), (4, 0.25, 0.5), (40, 0.45, 0.45)]
)
def test_the_correction_stops_at_a_blind_choice_and_at_chance(monkeypatch, items, chance, least):
    monkeypatch.setattr("tests.support.scripted.HARDNESS_NOISE", 1000)
    sweep = Scripted(items=items, chance=chance)
    for size in range(12):  # each gets another half of the items right
        sweep.trial(40 - size, 0.5, size=size)
    found = default_recommendation(sweep.state)
    assert (found.score.measured, found.score.value) == pytest.approx((0.5, least))
    assert found.anchor.gain.value == pytest.approx(0, abs=0.5 - least + 0.01)
