"""Many slots, wide trials and several nodes, on a pretend clock."""

import pytest

from sweeper.config.knobs import identity
from sweeper.report.notices import notices
from sweeper.report.recommendation import default_recommendation
from sweeper.report.timing import cost_columns, format_epoch_time
from sweeper.state import events
from sweeper.state.front import PickCriteria, front_of, pick_from, points_of
from sweeper.state.sweep import SweepState
from tests.support.simulation import Simulation, cluster, hardware, usual_truth

WIDE = "{frames: [2, 4, 8, 16, 32], size: [1, 2, 3, 4], lr: {low: 1e-4, high: 1, log: true}"
MIXED = WIDE + ", gpus_per_trial: [1, 2, 4, 8]}"


def replayed(sweep):
    state = SweepState()
    for entry in sweep.entries:
        state.apply(entry)
        yield state, entry.event


@pytest.mark.slow
@pytest.mark.parametrize("knobs", [WIDE + "}", MIXED], ids=["narrow", "mixed"])
def test_eight_slots_stay_busy_without_duplicates(knobs):
    sweep = Simulation(knobs, slots=8, budget_s=400, epochs=6, baseline={"frames": 8})
    state = sweep.run()
    assert state.busy_fraction >= 0.9
    assert len({identity(it.knobs) for it in state.trials}) == len(state.trials) > 16
    assert min(now.free_slots(it) for now, _ in replayed(sweep) for it in now.nodes) == 0
    # Whether the widest is then finished depends on how its first epochs score.
    assert max(it.ranks for it in state.trials if it.curve) == (8 if knobs == MIXED else 1)
    assert any(it.ranks > 1 for it in state.trials if it.metric) == (knobs == MIXED)


def test_a_wide_trial_is_not_starved_by_narrow_ones():
    knobs = "{frames: [1, 2, 3, 5, 7, 11, 13], gpus_per_trial: [1, 4]}"
    sweep = Simulation(knobs, slots=4, budget_s=1e5)
    state = sweep.run()
    assert [it.status for it in state.trials] == ["complete"] * 14
    started = [state.trials[it.trial].ranks for it in sweep.events(events.JobStarted)]
    assert started.index(4) < len(started) / 2


def test_the_widest_is_fastest_and_the_narrowest_cheapest():
    state = Simulation(
        "{frames: 64, gpus_per_trial: [1, 8]}", slots=8, baseline={"frames": 64}
    ).run()
    points = points_of(state.trials)
    assert pick_from(points, PickCriteria()).trial.ranks == 8
    assert pick_from(points, PickCriteria(by="gpu_seconds")).trial.ranks == 1
    assert "costs 1.2× as much as one of trial 0" in " ".join(default_recommendation(state).reasons)
    (cost,) = cost_columns(state).values()
    assert [cost(trial) for trial in state.trials] == ["64", "78.8"]


def test_a_time_from_unlike_hardware_is_marked_until_the_usual_kind_has_timed_it():
    sweep = Simulation(WIDE + "}", machines=cluster((2, "usual"), (1, "other")), budget_s=200)
    state = sweep.run()
    elsewhere = [it for it in state.trials if it.nodes == ("n1",) and it.measurements]
    assert elsewhere
    assert all(format_epoch_time(it).endswith("*") for it in elsewhere)
    assert {it.timed_on for it in elsewhere} == {"1 core of other"}
    assert {it.trial.timed_on for it in front_of(points_of(state.trials))} == {"1 core of usual"}
    assert "only known from 1 core of other is marked" in " ".join(notices(state))


def test_a_sweep_goes_on_without_its_only_wide_node_and_with_it_again():
    nodes = cluster((2, "cpu"), (1, "cpu"))
    sweep = Simulation("{frames: [8, 16, 32], gpus_per_trial: [1, 2]}", machines=nodes)
    while not any(it.ranks == 2 and it.status == "running" for it in sweep.state.trials):
        sweep.run(until_s=sweep.due[0][0] if sweep.due else 0)
    sweep.lose("n0")
    state = sweep.run(usual_truth)
    assert {it.status for it in state.trials if it.ranks == 1} == {"complete"}
    assert "no node that is left can run 2 ranks" in {it.cause for it in state.trials}

    sweep.record(events.RunStarted(hardware=hardware(2), budget_s=3601))
    assert [it.status for it in sweep.run().trials] == ["complete"] * 7
