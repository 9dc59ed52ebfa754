"""What each knob costs and buys, in sweeps where the truth is known."""

import json
import math
from dataclasses import replace

import pytest

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.results.explain import explain_knobs
from sweeper.state.trial import Quality
from tests.support.made_up import SPACE, drawn, listed_sweep, noisy_truth
from tests.support.simulation import Simulation, Truth


def explained(trials, knob="frames", values="32,8", truth=noisy_truth, **options):
    return explain_knobs(listed_sweep(trials, truth, **options).state, knob, values)[0].around_pick


def change_in(*arguments, **options):
    return json.loads(json.dumps(explained(*arguments, **options).facts()))["change"]


def test_an_effect_is_estimated_from_trials_that_differ_in_other_knobs_too():
    one = explained(drawn(120))
    change = one.facts()["change"]
    assert (change["from"]["value"], change["to"]["value"]) == (32, 8)
    assert change["metric_gain"] == pytest.approx(-0.05, abs=0.015)
    assert change["speedup"] == pytest.approx(4, rel=0.05)
    assert (change["metric_gain_basis"], change["speedup_basis"]) == ("estimated", "estimated")
    assert one.headline.startswith("From 32 to 8, an epoch is about 4.")
    assert "The top1 falls by about 0.0" in one.headline


def test_the_intervals_hold_the_truth_about_as_often_as_they_claim():
    changes = [change_in(drawn(15, seed), seed=seed) for seed in range(100)]
    for name, truth in (("metric_gain", -0.05), ("speedup", 4)):
        found = [it[f"{name}_interval"] for it in changes if it[f"{name}_interval"]]
        assert len(found) > 85
        assert 0.88 <= sum(low <= truth <= high for low, high in found) / len(found) < 1


def test_a_knob_that_mostly_came_with_another_is_not_credited_with_its_effect():
    trials = drawn(90)
    for at, knobs in enumerate(trials):
        if at % 5:
            knobs["size"] = {3: 1, 8: 1, 32: 4}[knobs["frames"]]
    change = change_in(trials)  # the plain means differ by 0.11 and 12 times
    assert change["metric_gain"] == pytest.approx(-0.05, abs=0.02)
    assert change["speedup"] == pytest.approx(4, rel=0.1)


def test_knobs_that_always_changed_together_are_not_told_apart():
    trials = [it | {"size": {3: 1, 8: 2, 32: 4}[it["frames"]]} for it in drawn(30)]
    one = explained(trials)
    change = one.facts()["change"]
    assert (change["metric_gain"], change["speedup"]) == (None, None)
    assert "The score is unknown: size always changed along with it." in one.headline
    assert one.is_worth_measuring


def test_three_trials_are_too_few():
    one = explained(drawn(3))
    assert one.facts()["change"]["metric_gain_basis"] == "too_few"
    assert "The score is unknown: only 1 trial finished with" in one.headline
    assert not one.is_known


def test_two_trials_that_differ_in_nothing_else_are_compared_directly():
    scores = {32: 0.8, 8: 0.7}
    trials = [{"frames": 32}, {"frames": 8}]
    one = explained(trials, truth=lambda it: Truth(it["frames"], scores[it["frames"]]))
    change = one.facts()["change"]
    assert (change["metric_gain"], change["speedup"]) == pytest.approx((-0.1, 4))
    assert "falls by 0.100, on one run each, so part of that is luck" in one.headline


def test_a_speed_up_without_an_interval_says_so():
    trials = [{"frames": 32}, {"frames": 8}]
    one = explained(trials, truth=lambda it: Truth(it["frames"] ** 4, 0.5), epochs=1, budget_s=1e9)
    assert "256× as fast, from too few timings to know" in one.headline


def test_a_knob_without_effect_is_not_given_one():
    headlines = [explained(drawn(45, seed), "lr", None, seed=seed).headline for seed in range(20)]
    assert sum("There is no clear change in top1" in it for it in headlines) >= 16


def test_a_speed_knob_cannot_change_the_score():
    trials = [it | {"workers": at % 2} for at, it in enumerate(drawn(30))]
    state = listed_sweep(trials, space=SPACE.replace("{", "{workers: [0, 1], ", 1)).state
    one = explain_knobs(state, "workers", "0,1")[0].around_pick
    assert one.headline.startswith("From 0 to 1, an epoch is ")
    assert one.headline.endswith("The score cannot change.")
    assert one.facts()["change"]["speedup"] == pytest.approx(2, rel=0.01)


def test_a_value_that_fails_is_named():
    def truth(knobs):
        return Truth(1, 0.5, failure="host_oom" if knobs["frames"] == 32 else None)

    one = explained([{"frames": 32}, {"frames": 8}], truth=truth)
    assert "With frames=32 it fails (host_oom): it broke" in one.notes()


def test_the_knobs_that_matter_most_come_first():
    state = listed_sweep(drawn(90), noisy_truth).state
    assert [it.knob for it in explain_knobs(state, None, None)] == ["frames", "size", "lr"]


@pytest.mark.parametrize(
    ("knob", "values", "complaint"),
    [
        ("frame", None, "frames"),
        ("backbone", None, "kept backbone at small"),
        ("frames", "32,9", "has no 9"),
        ("frames", "many", "must be a number"),
    ],
)
def test_what_the_sweep_could_not_have_tried_is_refused(knob, values, complaint):
    with pytest.raises(BadInputError, match=complaint):
        explained(drawn(3), knob, values)


def test_nothing_is_said_before_a_trial_has_finished():
    with pytest.raises(SweeperError, match="no trial of this sweep has finished"):
        explain_knobs(Simulation("{frames: [3, 8]}").state, None, None)


def test_a_neighbours_cost_is_not_taken_for_a_knobs():
    simulation = Simulation("{lr: [0.001, 0.003, 0.01, 0.03, 0.05, 0.1]}", fresh_seeds=3)
    state = simulation.run(lambda knobs: Truth(10, 0.8 - 0.2 * abs(math.log10(knobs["lr"]) + 2)))
    for at, trial in enumerate(state.trials):
        measurements = tuple(
            replace(timed, epoch_time_s=13) if timed.quality <= Quality.BESIDE_OTHERS else timed
            for timed in trial.measurements
        )
        state.trials[at] = replace(trial, measurements=measurements)
    assert {it.epoch_time_s for it in state.trials} == {10, 13}
    (one,) = explain_knobs(state, "lr", None)
    assert {row["speedup"] for row in one.facts()["rows"]} == {None, 1}


def test_a_loss_is_estimated_by_factors_and_stays_above_zero():
    def truth(knobs):
        loss = {3: 3, 8: 1.5, 32: 1}[knobs["frames"]] * {1: 1, 2: 0.3, 4: 0.05}[knobs["size"]]
        return Truth(knobs["frames"] * knobs["size"], loss, seed_noise=0.001)

    trials = [it for it in drawn(30) if it["size"] < 4 or it["frames"] == 3]
    state = listed_sweep(trials, truth, goal="minimize", chance=None).state
    facts = explain_knobs(state, "frames", "32,8")[0].facts()
    assert [row["metric"] for row in facts["rows"]] == pytest.approx([0.15, 0.075, 0.05], rel=0.05)
    assert facts["change"]["metric_gain"] == pytest.approx(0.025, rel=0.1)
    back = explain_knobs(state, "frames", "32,3")[0].facts()["change"]
    assert back["metric_gain"] == pytest.approx(0.1, rel=0.1)


def test_values_of_a_range_are_estimated_by_their_parts():
    state = listed_sweep(drawn(30), noisy_truth).state
    change = explain_knobs(state, "lr", "0.0005,0.05")[0].facts()["change"]
    assert change["from"] == {"value": 0.0005, "up_to": None}
    assert change["speedup"] == pytest.approx(1, abs=0.1)
    near = explain_knobs(state, "lr", "0.02,0.05")[0].facts()["change"]
    assert near["speedup_basis"] == "too_few"


def test_a_part_of_a_range_names_the_trials_that_differ_in_that_knob_alone():
    best, variant = ({"frames": 8, "size": 1, "lr": lr} for lr in (0.0002, 0.05))
    others = [it | {"size": 4} for it in drawn(30)]
    scores = {best["lr"]: 0.9, variant["lr"]: 0.3}
    one = explained(
        [variant, best, *others], "lr", None, truth=lambda it: Truth(1, scores.get(it["lr"], 0.5))
    )
    (note,) = one.notes()
    assert note.endswith("trials that differ from trial 1 in lr alone scored 0.300 at 0.05.")
