import pytest

from sweeper.search.stages.finalists import plan_raise
from sweeper.state import events
from sweeper.state.drift import speedup_over
from sweeper.state.front import default_pick, front_of, overruled, points_of, standing_points
from sweeper.state.sweep import SweepState
from tests.support.clips_sweep import clips_sweep, eight_frames_at_160, shape
from tests.support.scripted import Scripted
from tests.support.simulation import Simulation, Truth, cluster, hardware

BATCHES = {"rgb_seq_length": "32", "input_size": "[64, 224]", "batch_size": "[16, 32]"}


def small_batch(gain_on_more):
    """On the trials' subset it gains 0.05."""

    def truth(knobs):
        def score(fidelity, seed, is_held_out):
            gain = 0.05 if fidelity.train_items < 3000 else gain_on_more
            return events.Score(metric=0.7 + (gain if knobs["batch_size"] == 16 else 0))

        return Truth(1800 * (knobs["input_size"] / 224) ** 2, 0.7, score=score)

    return truth


@pytest.mark.parametrize(("gain_on_more", "batch_size"), [(0.05, 16), (-0.05, 32)])
def test_a_smaller_batch_is_picked_only_if_it_holds_on_more_data(gain_on_more, batch_size):
    state = clips_sweep(space=BATCHES).run(small_batch(gain_on_more))
    pick = default_pick(state)
    assert state.higher_fidelity.train_items > 3000 > state.fidelity.train_items
    assert (pick.trial.knobs["batch_size"], pick.trial.knobs["input_size"]) == (batch_size, 64)
    assert pick.trial.confirmed and pick in front_of(standing_points(state))
    assert batch_size not in {trial.knobs["batch_size"] for trial in overruled(state)}


def test_a_slower_batch_size_whose_gain_vanishes_on_more_data_is_not_picked():
    def truth(knobs):
        found = small_batch(gain_on_more=0)(knobs)
        found.epoch_time_s *= 1.3 if knobs["batch_size"] == 16 else 1
        return found

    knobs = default_pick(clips_sweep(space=BATCHES).run(truth)).trial.knobs
    assert (knobs["batch_size"], knobs["input_size"]) == (32, 64)


def test_scores_of_the_higher_fidelity_stay_off_the_front():
    def truth(knobs):
        found = eight_frames_at_160(knobs)
        found.score = lambda fidelity, *_: events.Score(
            metric=found.metric + fidelity.epochs / 1000
        )
        return found

    state = clips_sweep(hours=400, target_epochs=100).run(truth)
    pick = default_pick(state)
    assert (state.epochs, state.higher_fidelity.epochs, state.run_epochs) == (12, 100, 100)
    assert (pick.metric, pick.trial.higher_score.metric) == pytest.approx((0.812, 0.9))
    assert max(point.metric for point in standing_points(state)) == pytest.approx(0.812)


def test_the_baseline_is_raised_too_where_it_fits():
    assert clips_sweep(hours=400).run(eight_frames_at_160).baseline.higher_score
    assert not clips_sweep(hours=4).run(eight_frames_at_160).baseline.higher_score


def test_a_finalist_that_is_too_dear_to_take_part_costs_the_others_nothing():
    sweep = Scripted(batch_sizes=(4, 32), epochs_are_given=False)
    sweep.trial(900, 0.6)
    sweep.trial(600, 0.7, frames=16)
    cheap = [sweep.trial(5 * n, 0.8, seeds=1, frames=n, batch_size=4) for n in (3, 8)]
    ending = events.RunEnded(ending="budget")
    sweep.record(events.StageStarted(stage="confirm", search_ending=ending))
    raised = plan_raise(sweep.state, points_of(sweep.state.trials), most_s=900)
    assert raised.finalists == tuple(cheap)


def test_a_wide_baseline_is_no_finalist_once_its_node_is_lost():
    space = "{size: [1, 2, 4], gpus_per_trial: [1, 2]}"
    options = {"baseline": {"size": 4, "gpus_per_trial": 2}, "epochs_are_given": False}
    sweep = Simulation(space, machines=cluster((2, "cpu"), (1, "cpu")), **options)
    while not (sweep.state.trials and sweep.state.baseline.metric):
        sweep.run(until_s=sweep.due[0][0] if sweep.due else 0)
    sweep.lose("n0")
    assert sweep.run().phase == "finished"


def test_a_finalist_that_was_behind_all_along_overrules_nothing():
    state = clips_sweep(hours=0.3, trials=4).run(eight_frames_at_160)
    assert overruled(state) == []


def test_a_far_better_trial_is_picked_although_there_was_no_time_to_confirm_it():
    sweep = clips_sweep(hours=1, data_fraction=1.0, epochs_are_given=True)
    state = sweep.run(eight_frames_at_160)
    assert default_pick(state).metric == max(trial.metric or 0 for trial in state.trials)


def test_given_epochs_and_a_given_share_are_never_exceeded():
    sweep = clips_sweep(hours=100, epochs_are_given=True, data_fraction=0.2)
    assert sweep.run(eight_frames_at_160).higher_fidelity is None


def test_a_kill_at_the_higher_fidelity_loses_no_finalist():
    whole = clips_sweep(space=BATCHES)
    whole.run(small_batch(-0.05))
    raised_s = next(it.elapsed_s for it in whole.entries if it.event.type == "fidelity_raised")
    sweep = clips_sweep(space=BATCHES)
    sweep.run(small_batch(-0.05), until_s=raised_s + 200)
    sweep.record(events.RunStarted(hardware=hardware(1), budget_s=sweep.state.budget_s))
    state = sweep.run(small_batch(-0.05))
    assert default_pick(state).trial.knobs["batch_size"] == 32
    assert SweepState(sweep.entries).trials == state.trials


@pytest.mark.parametrize("seed", range(6))
def test_the_pick_is_confirmed_even_when_the_budget_leaves_higher_first_runs_unconfirmed(seed):
    space = "{size: [1, 2], lr: {low: 1e-3, high: 1e-1, log: true}}"
    sweep = Simulation(space, budget_s=300, slots=1, fresh_seeds=3, seed=seed)
    state = sweep.run(lambda knobs: Truth(5 * knobs["size"], 0.7, seed_noise=0.05))
    pick = default_pick(state)
    assert pick.trial.confirmed and pick in front_of(standing_points(state))


def test_a_resume_that_is_stopped_at_once_keeps_the_earlier_speedup():
    sweep = clips_sweep()
    state = sweep.run(eight_frames_at_160)
    sweep.record(events.RunStarted(hardware=hardware(1), budget_s=state.budget_s + 3600))
    sweep.run(lambda _: Truth(100, 0), until_s=sweep.now + 101)
    pick = default_pick(state).trial
    assert (pick.epoch_time_s, pick.launch, state.baseline.launch) == (100, 2, 1)
    assert speedup_over(pick, state.baseline) == pytest.approx(4 * (224 / 160) ** 2)


@pytest.mark.parametrize("killed_at_s", [5000, float("inf")])
def test_a_resume_on_a_quieter_machine_invents_no_speedup(killed_at_s):
    def truth(knobs, pace=1.0):
        found = eight_frames_at_160(knobs)
        found.epoch_time_s *= pace
        return found

    sweep = clips_sweep()
    sweep.run(truth, until_s=killed_at_s)
    sweep.record(events.RunStarted(hardware=hardware(1), budget_s=sweep.state.budget_s + 3600))
    state = sweep.run(lambda knobs: truth(knobs, pace=1 / 2.7))
    pick = default_pick(state).trial
    assert shape(pick) == (8, 160)
    assert speedup_over(pick, state.baseline) == pytest.approx(4 * (224 / 160) ** 2)
    assert state.baseline.epoch_time_s == pytest.approx(1800 / 2.7)
