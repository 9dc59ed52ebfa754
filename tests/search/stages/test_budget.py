from dataclasses import replace

import pytest

from sweeper.config.command import Command
from sweeper.report.plan import budget_warning
from sweeper.report.recommendation import recommend
from sweeper.script.task import CommandTask
from sweeper.search.planner import Planner
from sweeper.search.schema import KnobSchema
from sweeper.search.stages.timings import next_timing
from sweeper.state.events import TrainingLoader
from sweeper.state.front import default_criteria, default_pick
from sweeper.workload.command_runner import CommandRunner
from tests.support.simulation import KNOBS, Simulation, Truth

SPACE = "{frames: [3, 8, 16, 32], lr: {low: 1e-4, high: 1e-2, log: true}}"
SCHEMA = KnobSchema(KNOBS, relative_cost=lambda knobs: knobs["frames"])


def half_hour_epochs(knobs):
    return Truth(56 * knobs["frames"], 1 - 1 / knobs["frames"] - knobs["lr"])


def planned(budget_s=14400, sizes=(10_000, 3000), until_s=200, **options):
    options = {"slots": 1, "epochs": 8, "baseline": {"frames": 32}, "fresh_seeds": 3} | options
    sweep = Simulation(SPACE, budget_s=budget_s, sizes=sizes, **options)
    return sweep.run(half_hour_epochs, planner=Planner(sweep.state, SCHEMA), until_s=until_s)


def test_long_epochs_get_a_scored_baseline_and_its_walk_on_a_part_of_the_data():
    state = planned(until_s=float("inf"))
    anchor_s = sum(epoch.train_time_s for epoch in state.baseline.curve)
    assert 0.15 < anchor_s / state.budget_s <= 0.25
    assert {trial.knobs["frames"] for trial in state.trials if trial.metric} == {3, 8, 16, 32}
    assert state.elapsed_s <= state.budget_s
    assert state.baseline.status == "complete"
    for trial in state.trials:
        assert trial.epoch_time_s == pytest.approx(56 * trial.knobs["frames"])
        assert trial.epoch_time_estimated or trial.timing_jobs


def test_small_data_sets_are_used_whole():
    plan = planned(sizes=(200, 100)).plan
    assert (plan.train_items, plan.val_items, plan.held_out_items) == (200, 100, 0)


def test_a_large_validation_set_is_capped_and_partly_held_out():
    plan = planned(sizes=(10_000, 50_000), budget_s=1e7, until_s=900).plan
    assert (plan.train_items, plan.val_items, plan.held_out_items) == (10_000, 2000, 2000)
    assert planned(fresh_seeds=0).plan.held_out_items == 0


def test_the_users_fraction_holds_even_below_the_floor():
    assert planned(data_fraction=0.001).plan.train_items == 10


def test_a_hopeless_budget_is_told_what_it_would_take():
    state = planned(budget_s=100, until_s=30)
    assert state.plan.train_items == 200
    assert "It would take --budget" in budget_warning(state)
    assert planned(budget_s=1.1 * state.plan.needed_budget_s).plan.needed_budget_s is None


@pytest.mark.parametrize(
    ("space", "trials"), [("{frames: 32, workers: [0, 4]}", None), (SPACE, 1), (SPACE, 3)]
)
@pytest.mark.parametrize("slots", [1, 4])
def test_with_few_configurations_the_baseline_is_trained_too(space, trials, slots):
    options = {"epochs": 8, "baseline": {"frames": 32}, "sizes": (10_000, 300), "fresh_seeds": 3}
    state = Simulation(space, budget_s=14400, slots=slots, trials=trials, **options).run(
        half_hour_epochs, SCHEMA
    )
    assert state.baseline.status == "complete"
    assert state.elapsed_s <= state.budget_s


def test_a_timing_on_all_the_data_overrules_a_flattering_subset():
    sweep = Simulation(
        "{frames: [8, 9]}", sizes=(10_000, 300), data_fraction=0.1, baseline={"frames": 8}
    )

    def truth(knobs):
        is_cached = list(sweep.state.jobs.values())[-1].kind == "train"
        return Truth(knobs["frames"] * (1 if is_cached else 3), knobs["frames"] / 10)

    assert [trial.epoch_time_s for trial in sweep.run(truth).trials] == [24, 27]


def swept_script(
    can_be_cut=True,
    val_share=0.1,
    steps=1000,
    startup_s=20,
    score=None,
    space=SPACE,
    wait=0.0,
    **options,
):
    """A script that takes no share of the data, and whose epoch is an eighth of the budget."""
    command = Command(folder="/", arguments=("python", "{epochs}", "{seed}"))
    loader = TrainingLoader(name="", steps=steps, can_be_cut=can_be_cut)

    def truth(knobs):
        time_s, usual = 900 + 900 * knobs["frames"] / 32, 1 - 1 / knobs["frames"] - knobs["lr"]
        costs = {
            "val_time_s": val_share * time_s,
            "startup_s": startup_s,
            "data_wait_fraction": abs(wait),
        }
        time_s /= 1 + wait * knobs["workers"]
        return Truth(time_s, usual if score is None else score, loader=loader, **costs)

    data = CommandRunner(CommandTask(command, ())).summary
    options |= {"command": command, "data": data, "epochs": 8, "epochs_are_given": False}
    options |= {"budget_s": 8 * 1800, "slots": 1, "baseline": {"frames": 32}, "fresh_seeds": 3}
    return Simulation(space, **options).run(truth)


@pytest.mark.parametrize(("val_share", "steps"), [(0.02, 200), (0.1, 5000)])
def test_cut_epochs_leave_room_for_the_baseline_and_eight_trials(val_share, steps):
    state = swept_script(val_share=val_share, steps=steps)
    assert state.baseline.status == "complete"
    assert sum(trial.status == "complete" for trial in state.trials) >= 9
    assert state.baseline.epoch_time_s == pytest.approx(1800)
    assert state.elapsed_s <= state.budget_s


def test_a_script_that_cannot_be_cut_is_never_planned_a_share():
    state = swept_script(can_be_cut=False)
    assert state.train_share == 1
    assert state.raised is None or state.raised.fidelity.portions.train == 1
    refused = swept_script(can_be_cut=False, data_fraction=0.5)
    assert refused.ended.ending == "failing"
    assert not any(trial.curve for trial in refused.trials)


def test_epochs_are_not_cut_to_nothing_where_start_up_takes_the_time():
    state = swept_script(val_share=0, steps=50_000, startup_s=1000)
    assert state.train_share * state.epochs * 1800 > 300


@pytest.mark.parametrize(
    ("score", "is_doubted"), [(0.0, True), (0.2, True), (1.0, False), (None, False)]
)
def test_a_pick_that_has_learnt_nothing_says_so(score, is_doubted):
    state = swept_script(score=score, trials=3)
    assert bool(recommend(state, default_criteria(state)).warnings) == is_doubted


@pytest.mark.parametrize("wait", [0.9, -0.1])  # workers make it faster, or slower
def test_of_a_scripts_loader_variants_the_pick_has_trained_itself(wait):
    state = swept_script(space="{workers: [0, 4]}", wait=wait)
    pick = default_pick(state).trial
    assert (pick.knobs["workers"], pick.curve_from) == (4 if wait > 0 else 0, None)


def test_a_script_is_never_promised_the_same_weights_with_other_workers():
    state = swept_script(space="{workers: [0, 4]}", wait=0.9)
    shared = next(trial for trial in state.trials if trial.curve_from is not None)
    said = " ".join(recommend(state, default_criteria(state), shared.number).reasons)
    assert f"first run of trial {shared.curve_from}" in said
    assert "same weights" not in said


def test_a_scripts_long_first_timing_does_not_keep_the_baseline_from_being_timed_again():
    state = swept_script(trials=2)
    baseline = replace(state.baseline, probe_s=600.0)
    assert next_timing(state, [baseline], left_s=100).trial == baseline.number
