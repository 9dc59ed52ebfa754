"""A sweep that starts from an earlier one, in simulation."""

import pytest

from sweeper.base.errors import SweeperError
from sweeper.config.options import Limits
from sweeper.report.files import result_files
from sweeper.report.outputs.document import sweep_document
from sweeper.report.recommendation import default_recommendation, recommend
from sweeper.search.inheritance import Changes, Heir
from sweeper.search.stages.race import FreezeThawScheduler
from sweeper.state import events
from sweeper.state.front import PickCriteria, default_pick, shown_front
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from tests.support.simulation import Simulation, Truth, hardware, usual_truth

WIDE = "{frames: [1, 2, 4], size: [1, 2, 4]}"
USUAL = {"baseline": {"frames": 4, "size": 4}, "fresh_seeds": 2}


@pytest.fixture(scope="module")
def old():
    return Simulation(WIDE, **USUAL).run()


def after(old, knobs, changes=None, **settings):
    new = Simulation(knobs, **USUAL | settings)
    event, new.note = Heir(old, new.state.spec, new.schema, changes or Changes(), {}).inherit("old")
    new.record(event)
    return new


def sizes(trials):
    return {(trial.knobs["frames"], trial.knobs["size"]) for trial in trials}


def jobs_of(simulation, *kinds):
    started = [job for job in simulation.events(events.JobStarted) if job.kind in kinds]
    return [simulation.state.trials[job.trial] for job in started]


def test_a_narrowed_space_trains_nothing_again_and_picks_inside_itself(old):
    new = after(old, "{frames: [1, 2], size: [1, 2, 4]}")
    state = new.run()
    assert new.note == (
        "Kept 7 trials of old. Not kept: 2 outside the new space. 2 results only guide the search."
    )
    assert jobs_of(new, "train", "probe") == []
    assert sizes([default_pick(state).trial]) == {(2, 4)}
    assert all(point.trial.knobs["frames"] < 4 for point in shown_front(state))
    assert state.baseline.metric == old.baseline.metric > default_pick(state).metric
    had = {(*sizes([it]), run.seed) for it in old.trials for run in it.later_runs}
    runs = [job for job in new.events(events.JobStarted) if job.kind == "retrain"]
    assert runs and not had & {(*sizes([state.trials[job.trial]]), job.seed) for job in runs}


def test_no_report_falls_back_on_a_baseline_that_is_ruled_out(old, tmp_path):
    state = after(old, "{frames: [1, 2], size: [1, 2, 4]}").run()
    assert default_recommendation(state).pick.trial.knobs["frames"] == 2
    with pytest.raises(SweeperError, match="no trial meets"):
        recommend(state, PickCriteria(min_metric=state.baseline.metric))
    alone = after(old, "{frames: 8, size: 8}").state
    assert default_recommendation(alone) is None
    for shown in (state, alone):
        assert result_files(SweepFolder(tmp_path), shown)


def test_a_widened_space_trains_only_what_is_new(old):
    new = after(old, "{frames: [1, 2, 4], size: [1, 2, 4, 8]}")
    state = new.run()
    assert sizes(jobs_of(new, "train")) == {(1, 8), (2, 8), (4, 8)}
    assert sizes([default_pick(state).trial]) == {(4, 8)}
    stored = [events.Entry.model_validate_json(it.model_dump_json()) for it in new.entries]
    assert SweepState(stored).trials == state.trials


def test_what_a_narrowed_sweep_left_out_returns_with_the_wider_space(old):
    narrow = after(old, "{frames: [1], size: [1, 2, 4]}").run()
    assert default_pick(after(narrow, "{frames: [1], size: [1, 2, 4]}").run()).trial.number != 0
    new = after(narrow, WIDE)
    assert default_pick(new.run()).trial.number == 0
    assert (new.note, jobs_of(new, "train")) == ("Kept 9 trials of old.", [])


def test_the_old_fidelity_stays_under_a_larger_budget():
    settings = {"sizes": (20_000, 300), "epochs_are_given": False}
    old = Simulation(WIDE, budget_s=60, **USUAL | settings).run()
    state = after(old, "{frames: [1, 2, 4], size: [1, 2, 4, 8]}", budget_s=6000, **settings).run()
    assert old.train_share < 1 and state.fidelity == old.fidelity
    assert state.plan.reserve_s == pytest.approx(100 * old.plan.reserve_s)


def test_scores_that_passed_through_a_sweep_without_any_bring_their_fidelity():
    settings = {"sizes": (20_000, 300), "epochs_are_given": False}
    old = Simulation(WIDE, budget_s=60, **USUAL | settings).run()
    elsewhere = {"baseline": {"frames": 8, "size": 8}}
    between = after(old, "{frames: 8, size: 8}", **settings | elsewhere).state
    state = after(between, WIDE, budget_s=6000, **settings).run()
    assert any(trial.is_kept for trial in state.trials) and state.fidelity == old.fidelity


def test_other_hardware_times_again_without_training(old):
    def slower(knobs):
        truth = usual_truth(knobs)
        return Truth(3 * truth.epoch_time_s, truth.metric)

    new = after(old, WIDE, Changes(of_times="it ran on cpu"), machines=hardware(name="other"))
    assert new.note == "Kept 9 trials of old, all to be timed again (it ran on cpu)."
    state = new.run(slower)
    assert jobs_of(new, "train") == []
    assert [it.epoch_time_s for it in state.trials] == [3 * it.epoch_time_s for it in old.trials]
    assert {it.usage.peak_ram_bytes for it in state.trials} == {2**20}


def test_a_kept_trial_must_keep_a_new_limit(old):
    state = after(old, WIDE, limits=Limits(max_ram_bytes=5 * 2**20)).run()
    assert sizes(it for it in state.trials if it.status == "host_oom") == {(2, 4), (4, 2), (4, 4)}
    assert default_pick(state).trial.usage.peak_ram_bytes == 4 * 2**20


def test_other_speed_knobs_and_another_baseline_keep_the_scores(old):
    space = "{frames: [1, 2, 4], size: [1, 2, 4], workers: 1}"
    new = after(old, space, baseline={"frames": 2, "size": 2, "workers": 1})
    state = new.run()
    assert jobs_of(new, "train") == [] and len(state.trials) == 9
    assert (state.baseline.metric, state.baseline.epoch_time_s) == pytest.approx((0.6, 2))


def test_the_limit_on_trials_counts_new_ones(old, tmp_path):
    state = after(old, "{frames: [1, 2, 4, 8], size: [1, 2, 4, 8]}", trials=2).run()
    assert [trial.is_kept for trial in state.trials] == [True] * 9 + [False] * 2
    shown = sweep_document(SweepFolder(tmp_path), state)["trials"]
    assert [trial["kept"] for trial in shown] == [True] * 9 + [False] * 2


def test_a_crash_gets_another_go_and_a_divergence_does_not():
    def faulty(knobs):
        failure = {1: "crashed", 2: "diverged"}.get(knobs["size"])
        return Truth(1, 0.5, failure=failure, passes_probes=True)

    new = after(
        Simulation("{frames: 4, size: [1, 2, 4]}", **USUAL).run(faulty),
        "{frames: 4, size: [1, 2, 4]}",
    )
    new.run()
    assert sizes(jobs_of(new, "train")) == {(4, 1)}


def test_scores_that_no_longer_hold_steer_the_search_but_are_never_shown():
    def truth(knobs, shift=0.0):
        return Truth(1, shift + (0.5 if knobs["backbone"] == "f" else 0.2))

    space, settings = "{backbone: [a, b, c, d, e, f, g, h]}", {"baseline": {"backbone": "a"}}
    old = Simulation(space, **settings).run(truth)
    new = after(old, space, Changes("the data changed"), epochs=6, **settings)
    assert new.note == "Kept no trial of old: the data changed. 8 results only guide the search."
    scheduler = FreezeThawScheduler(new.state, new.schema)
    assert len(scheduler.forecast(new.state)[0]) == 7  # all but the baseline are untried

    settings |= {"epochs": 6, "trials": 3, "slots": 1}  # the walk takes one, and the race one
    cold = Simulation(space, **settings).run(lambda knobs: truth(knobs, 0.3))
    state = after(old, space, Changes("the data changed"), **settings).run(
        lambda it: truth(it, 0.3)
    )
    assert {trial.metric for trial in cold.trials} == {0.5}
    assert {trial.metric for trial in state.trials} == {0.5, 0.8}
