"""`explain --measure`, on a pretend clock."""

import pytest

from sweeper.base.record import updated
from sweeper.report.hypervolume import growth_of
from sweeper.report.outputs.repeat import repeating_file
from sweeper.report.summary import progress
from sweeper.results.explain import explain_knobs
from sweeper.state import events
from sweeper.state.ablation import Ablation, Variant
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState
from sweeper.sweep.ablation import anchor_for, usual_values
from tests.support.made_up import SPACE, listed_sweep, noisy_truth
from tests.support.simulation import Simulation, Truth

FRAMES = "{frames: [3, 8, 32]}"


def swept(space=SPACE, until_s=float("inf"), **options):
    options = {"trials": 6, "fresh_seeds": 3, "baseline": {"frames": 3}} | options
    simulation = Simulation(space, **options)
    simulation.run(noisy_truth, until_s=until_s)
    return simulation


def start(simulation, budget_s, ablation=None):
    state = simulation.state
    simulation.due.clear()
    facts = {"hardware": state.hardware, "max_trials": state.max_trials}
    simulation.record(events.RunStarted(budget_s=budget_s, ablation=ablation, **facts))


def ablate(simulation, knob="frames", values=(3, 8, 32), budget_s=1e5, truth=noisy_truth, **run):
    pick = default_pick(simulation.state).trial
    others = [pick.knobs | {knob: it} for it in values if it != pick.knobs[knob]]
    variants = tuple(Variant(knobs=it, drawn=it) for it in others)
    start(
        simulation,
        simulation.now + budget_s,
        Ablation(knob=knob, around=pick.number, variants=variants),
    )
    state = simulation.run(truth, **run)
    return [state.trials[pick.number], *(state.trial_with(it) for it in others)]


def test_an_ablations_time_is_shown_apart_from_the_sweeps():
    simulation = swept()
    before = progress(simulation.state).partition(" in ")[2]
    ablate(simulation)
    assert f" in {before.rstrip('.')}, and " in progress(simulation.state)


def test_every_variant_gets_fresh_seeds_and_is_timed_alone():
    simulation = swept()
    variants = ablate(simulation)
    assert simulation.state.ablations.endings["frames"].ending == "space"
    assert all(len(it.confirmed) >= 3 and not it.epoch_time_estimated for it in variants)
    (one,) = explain_knobs(simulation.state, "frames", "32,8")
    change = one.facts()["change"]
    assert (change["metric_gain_basis"], change["speedup_basis"]) == ("measured", "measured")
    low, high = change["metric_gain_interval"]
    assert low < -0.05 < high
    assert change["speedup"] == pytest.approx(4, rel=0.2)
    assert not one.is_worth_measuring


@pytest.mark.parametrize("drift", [0.7, 1.5])
def test_a_machine_whose_speed_has_drifted_changes_no_time_and_no_pick(drift):
    def truth(knobs, factor=1.0):
        time_s, metric = {3: (8, 0.5), 8: (10, 0.75), 32: (13, 0.75)}[knobs["frames"]]
        return Truth(factor * time_s, metric)

    simulation = Simulation(FRAMES, trials=2, fresh_seeds=3, baseline={"frames": 8}, slots=1)
    state = simulation.run(truth)
    ablate(simulation, truth=lambda knobs: truth(knobs, drift))
    times_s = {it.knobs["frames"]: it.epoch_time_s for it in state.trials}
    assert times_s == pytest.approx({3: 8, 8: 10, 32: 13})
    assert default_pick(state).trial.knobs["frames"] == 8
    change = explain_knobs(state, "frames", "32,8")[0].facts()["change"]
    assert change["speedup_interval"] == pytest.approx([1.3, 1.3])


def test_a_commands_long_epochs_are_timed_though_the_sweep_would_not_spare_the_time(monkeypatch):
    simulation = swept()
    monkeypatch.setattr(SweepState, "needs_epochs", True)
    began = len(simulation.events(events.JobStarted))
    variants = ablate(simulation, budget_s=6000)
    jobs = simulation.events(events.JobStarted)[began:]
    assert max(it.epoch_time_s for it in variants) > simulation.state.budget_s / 60
    assert {it.trial for it in jobs if it.kind == "timing"} == {it.number for it in variants}


def test_an_ablation_that_was_only_probed_is_not_done():
    def truth(knobs):
        return Truth(30 * knobs["frames"] / (1 + knobs["workers"]), 0.5)

    simulation = Simulation("{frames: [3, 8], workers: [0, 1, 2, 3]}", trials=3, slots=1)
    state = simulation.run(truth)
    ablate(simulation, "workers", (0, 1, 2, 3), budget_s=3, truth=truth)
    assert state.ablations.endings["workers"].ending == "budget"


def test_a_full_card_during_an_ablation_does_not_cost_the_pick():
    simulation = swept()
    pick, *_ = ablate(simulation, truth=lambda _: Truth(1, 0, failure="gpu_oom"))
    assert default_pick(simulation.state).trial.number == pick.number


def test_an_unfinished_ablation_goes_on_around_the_same_trial():
    simulation = swept()
    pick, *_ = ablate(simulation, budget_s=150)
    state = simulation.state
    state.spec = updated(state.spec, within=1.0)
    assert anchor_for(state, "frames").number == pick.number != anchor_for(state, "size").number


def test_a_speed_knobs_ablation_leaves_an_earlier_one_standing():
    def truth(knobs):
        return Truth(knobs["frames"] / (1 + knobs["workers"]), knobs["frames"] / 40)

    space = "{frames: [3, 8, 32], workers: [0, 4]}"
    simulation = listed_sweep([{"frames": 32}], truth, space, fresh_seeds=3)
    ablate(simulation, truth=truth)
    ablate(simulation, "workers", (0, 4), truth=truth)
    assert default_pick(simulation.state).trial.knobs["workers"] == 4
    change = explain_knobs(simulation.state, "frames", "32,8")[0].facts()["change"]
    assert change["speedup"] == pytest.approx(4)


def test_a_short_range_of_whole_numbers_is_measured_whole():
    state = Simulation("{frames: {low: 1, high: 7}}").state
    assert usual_values(state, "frames") == tuple(range(1, 8))


def test_the_sweep_stands_as_before_with_more_trials():
    simulation = swept()
    state = simulation.state
    before = state.ended, state.budget_s - state.elapsed_s, growth_of(state)
    file = repeating_file(state)
    ablate(simulation)
    assert repeating_file(state) == file
    assert len(state.trials) == state.max_trials > 6
    assert (state.ended, pytest.approx(state.budget_s - state.elapsed_s)) == before[:2]
    assert [at_s for at_s, _ in growth_of(state).steps] == [at_s for at_s, _ in before[2].steps]
    assert SweepState(simulation.entries).trials == state.trials


def test_a_budget_that_is_too_short_is_kept_and_a_second_go_repeats_nothing():
    simulation = swept()
    began_s = simulation.now
    variants = ablate(simulation, budget_s=150)
    state = simulation.state
    assert state.ablations.endings["frames"].ending == "budget"
    assert simulation.now - began_s <= 150
    ablation = simulation.events(events.RunStarted)[-1].ablation
    start(simulation, simulation.now + 1e5, ablation)
    simulation.run(noisy_truth)
    assert state.ablations.endings["frames"].ending == "space"
    jobs = simulation.events(events.JobStarted)
    retrained = [(it.trial, it.seed) for it in jobs if it.kind == "retrain"]
    assert len(retrained) == len(set(retrained))
    assert all(sum(it.knobs == variant.knobs for it in state.trials) == 1 for variant in variants)


def test_a_killed_ablation_leaves_the_sweep_finished():
    simulation = swept()
    left_s = simulation.state.budget_s - simulation.now
    ablate(simulation, until_s=simulation.now + 20)
    state = SweepState(simulation.entries)
    assert state.phase == "running"
    state.abandon()
    assert (state.phase, state.ablation, state.jobs) == ("finished", None, {})
    assert state.budget_s - state.elapsed_s == pytest.approx(left_s)


def test_a_stopped_sweep_goes_on_searching_after_an_ablation():
    simulation = swept(until_s=300, trials=None, budget_s=2000)
    state = simulation.state
    state.abandon()
    left_s = state.budget_s - state.elapsed_s
    ablate(simulation)
    assert (state.phase, state.budget_s - state.elapsed_s) == ("stopped", pytest.approx(left_s))
    count = len(state.trials)
    start(simulation, state.budget_s)
    assert simulation.run(noisy_truth).phase == "finished"
    assert len(state.trials) > count


def test_a_speed_knob_is_timed_and_never_trained():
    simulation = swept("{frames: [3, 8], workers: [0, 1, 2]}")
    epochs = len(simulation.events(events.EpochFinished))
    variants = ablate(simulation, "workers", (0, 1, 2))
    assert len(simulation.events(events.EpochFinished)) == epochs
    assert {(it.status, it.metric) for it in variants} == {("complete", variants[0].metric)}


def test_variants_that_crash_do_not_fail_the_sweep_and_are_tried_again():
    def truth(knobs):
        found = noisy_truth(knobs)
        found.failure = "crashed" if knobs["lr"] in values else None
        return found

    simulation, values = swept(), (0.001, 0.002, 0.003, 0.004, 0.005, 0.006)
    _, *variants = ablate(simulation, "lr", values, truth=truth)
    state = simulation.state
    assert {it.status for it in variants} == {"crashed"}
    assert (state.phase, state.ablations.endings["lr"].ending) == ("finished", "failing")
    assert {it.status for it in ablate(simulation, "lr", values)} == {"complete"}
