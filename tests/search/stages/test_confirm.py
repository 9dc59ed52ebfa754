import statistics

import pytest

from sweeper.report.recommendation import recommend
from sweeper.state import events
from sweeper.state.front import PickCriteria, default_pick, front_of, points_of
from tests.support.simulation import Simulation, Truth, hardware

SPACE = "{size: [1, 2, 4], lr: {low: 1e-3, high: 1e-1, log: true}}"


def noisy(knobs):
    return Truth(5 * knobs["size"], 0.8 - 0.2 / knobs["size"], seed_noise=0.03)


@pytest.mark.slow
def test_reported_scores_are_not_the_lucky_first():
    trials = [
        trial
        for seed in range(3)
        for trial in Simulation(SPACE, budget_s=700, fresh_seeds=3, seed=seed).run(noisy).trials[1:]
        if trial.confirmed
    ]
    first = statistics.fmean(it.search_metric - noisy(it.knobs).metric for it in trials)
    reported = statistics.fmean(it.metric - noisy(it.knobs).metric for it in trials)
    assert len(trials) >= 9
    assert abs(reported) < 0.015 < first


def test_the_front_and_the_baseline_are_timed_again_in_turn():
    sweep = Simulation("{size: [1, 2, 4]}", baseline={"size": 8}, fresh_seeds=3)
    state = sweep.run(
        lambda knobs: Truth(knobs["size"], 0.1 if knobs["size"] == 8 else knobs["size"] / 5)
    )
    jobs = sweep.events(events.JobStarted)
    assert [job.kind for job in jobs[-4:]] == ["timing"] * 4
    assert {job.trial for job in jobs[-4:]} == {0, 1, 2, 3}
    assert len(front_of(points_of(state.trials))[-1].trial.confirmed) == 3
    assert 0 not in default_pick(state).trial.confirmed
    assert len(state.baseline.confirmed) >= 2


def test_a_fresh_seed_that_diverges_is_reported_and_the_trial_stands():
    sweep = Simulation("{size: [1, 2]}", fresh_seeds=3)

    def truth(knobs):
        is_retraining = any(job.kind == "retrain" for job in sweep.state.jobs.values())
        return Truth(1, knobs["size"] / 3, failure="diverged" if is_retraining else None)

    reasons = " ".join(recommend(sweep.run(truth), PickCriteria()).reasons)
    assert "It failed when trained again with seed 1000: it broke." in reasons
    assert sweep.state.phase == "finished"


@pytest.mark.parametrize("extra_s", [0, 200])
def test_a_sweep_killed_while_confirming_goes_on(extra_s):
    sweep = Simulation(SPACE, budget_s=400, fresh_seeds=3)
    state = sweep.run(noisy, until_s=360)
    searched_s = state.training_s
    assert state.stage == "confirm"
    sweep.record(events.RunStarted(hardware=hardware(), budget_s=400 + extra_s))
    sweep.run(noisy)
    assert (state.training_s > searched_s) == bool(extra_s)
    assert state.phase == "finished"


def test_a_limit_broken_by_one_seed_stands_when_another_seed_finishes():
    sweep = Simulation("{size: [1, 2]}", fresh_seeds=3)

    def truth(knobs):
        is_second = list(sweep.state.jobs.values())[-1].seed == 1001
        return Truth(knobs["size"], knobs["size"] / 3, failure="gpu_oom" if is_second else None)

    assert sweep.run(truth).trials[1].status == "gpu_oom"


def test_the_baselines_first_hasty_timing_gives_way_to_the_later_one():
    times_s = iter([2000.0])

    def truth(knobs):
        return Truth(next(times_s, 1000.0), 0.9) if knobs["size"] == 9 else Truth(1, 0.5)

    state = Simulation("{size: 1}", baseline={"size": 9}).run(truth)
    assert (len(state.baseline.measurements), state.baseline.epoch_time_s) == (2, 1000)
