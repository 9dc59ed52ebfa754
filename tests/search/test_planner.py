import math
import statistics
from collections import Counter
from dataclasses import replace
from pathlib import Path

import optuna
import pytest

from sweeper.base.record import updated
from sweeper.config.knobs import identity
from sweeper.config.options import Limits
from sweeper.search.crashes import ending_from_crashes
from sweeper.search.schema import KnobSchema
from sweeper.search.stages import race
from sweeper.search.study import StudyCopy
from sweeper.state import events
from sweeper.state.front import default_pick, front_of, points_of
from tests.support.simulation import KNOBS, Simulation, Truth, hardware, usual_truth

WIDE = "{frames: [1, 2, 4, 8, 16], size: [1, 4, 16, 64], lr: {low: 1e-4, high: 1, log: true}}"


def trainings(sweep):
    return Counter(job.trial for job in sweep.events(events.JobStarted) if job.kind == "train")


def test_a_small_space_is_used_up_once_and_the_sweep_ends_early():
    sweep = Simulation("{frames: [1, 2, 3], size: [1, 2]}")
    state = sweep.run()
    assert len({identity(trial.knobs) for trial in state.trials}) == len(state.trials) == 6
    assert trainings(sweep) == dict.fromkeys(range(6), 1)
    assert state.ended.ending == "space"
    assert state.elapsed_s < state.budget_s / 10


def test_knobs_without_effect_make_no_new_trial():
    def canonicalise(knobs):
        return None if knobs["size"] == 3 else knobs | {"frames": 1}

    state = Simulation("{frames: [1, 2, 3], size: [1, 2, 3]}").run(
        schema=KnobSchema(KNOBS, canonicalise)
    )
    assert sorted(trial.knobs["size"] for trial in state.trials) == [1, 2]


@pytest.mark.parametrize("slots", [1, 4])
def test_the_budget_is_used_and_kept(slots):
    state = Simulation(WIDE, budget_s=300, slots=slots, fresh_seeds=3).run()
    assert 285 <= state.elapsed_s <= 300
    assert default_pick(state).metric >= 0.8  # the baseline scores 0.2


def test_the_baseline_and_the_front_are_timed_alone():
    sweep = Simulation(WIDE, budget_s=200)
    state = sweep.run()
    jobs = sweep.events(events.JobStarted | events.JobEnded)
    for index, job in enumerate(jobs):
        if isinstance(job, events.JobStarted) and (job.kind == "timing" or job.job == 0):
            assert jobs[index + 1].job == job.job
            assert len([it for it in jobs[:index] if isinstance(it, events.JobEnded)]) * 2 == index
    assert not front_of(points_of(state.trials))[0].trial.epoch_time_estimated


@pytest.mark.parametrize(("size", "status"), [(110, "complete"), (250, "probed")])
def test_the_baseline_is_trained_unless_it_would_leave_no_time_for_others(size, status):
    state = Simulation(WIDE, budget_s=600, baseline={"size": size}, trials=5).run()
    assert (state.baseline.status, state.baseline.epoch_time_s) == (status, size)


def test_a_failing_baseline_is_a_result():
    def truth(knobs):
        return Truth(1, 0, failure="gpu_oom") if knobs["size"] == 99 else usual_truth(knobs)

    state = Simulation(WIDE, baseline={"size": 99}, trials=6).run(truth)
    assert state.baseline.status == "gpu_oom"
    assert (len(state.trials), state.ended.ending) == (6, "trials")
    assert points_of(state.trials)


def test_when_nothing_fits_it_says_so_at_once():
    state = Simulation("{size: [1000, 2000]}", budget_s=600, baseline={"size": 1000}).run()
    assert state.ended.ending == "nothing_fits"
    assert state.elapsed_s < 100


def test_first_trials_that_crash_alike_end_the_sweep():
    state = Simulation(WIDE).run(lambda _: Truth(1, 0, failure="crashed"))
    assert (state.phase, state.ended.detail) == ("failed", "it broke")
    assert len(state.trials) <= 4


def test_the_search_leaves_a_failing_region():
    def truth(knobs):
        return Truth(1, 0, failure="diverged") if knobs["lr"] > 0.03 else usual_truth(knobs)

    later = [
        trial.has_failed
        for seed in range(3)
        for trial in Simulation(WIDE, trials=45, seed=seed, budget_s=1e5).run(truth).trials[15:]
    ]
    assert sum(later) / len(later) < 0.25  # random draws would give 0.38


def test_the_best_configuration_at_the_edge_of_the_ram_limit_is_found():
    space = "{frames: {low: 1, high: 12}, size: {low: 1, high: 12}}"
    limits = Limits(max_ram_bytes=int(50.5 * 2**20))  # a third of the space needs more
    state = Simulation(space, trials=40, limits=limits, budget_s=1e5).run()
    best = front_of(points_of(state.trials))[-1].trial.knobs
    assert best["frames"] * best["size"] == 50
    assert sum(trial.status == "host_oom" for trial in state.trials[10:]) / 30 < 0.15


@pytest.mark.parametrize("killed_at_s", [0.05, 3, 11, 30])
def test_a_resumed_sweep_repeats_no_epoch(killed_at_s):
    sweep = Simulation("{frames: [1, 2, 3], size: [1, 2, 3]}")
    sweep.run(until_s=killed_at_s)
    sweep.record(events.RunStarted(hardware=hardware(), budget_s=3600))
    state = sweep.run()
    assert [trial.status for trial in state.trials] == ["complete"] * 9
    assert len(sweep.events(events.EpochFinished)) == 9 * 3


def test_on_other_hardware_every_trial_is_timed_again_and_none_retrained():
    sweep = Simulation("{size: [1, 2, 3]}")
    sweep.run()
    sweep.record(events.RunStarted(hardware=hardware(name="slower"), budget_s=3600))
    state = sweep.run(lambda knobs: Truth(10 * knobs["size"], 0))
    assert sorted(trial.epoch_time_s for trial in state.trials) == [10, 20, 30]
    assert set(trainings(sweep).values()) == {1}


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_the_study_holds_failures_as_broken_constraints(tmp_path):
    limits = Limits(max_ram_bytes=int(3.5 * 2**20))
    state = Simulation("{size: [1, 2, 3, 4]}", limits=limits).run()
    (path := tmp_path / "study.db").write_text("left half-written by a kill")
    StudyCopy(path).update(state)
    study = optuna.load_study(study_name="sweeper", storage=f"sqlite:///{path}")
    assert sorted(trial.params["size"] for trial in study.best_trials) == [1, 2, 3]
    assert [it.params["size"] for it in study.trials if it.constraints["host_ram"] > 0] == [4]


def test_a_few_dozen_trials_find_a_narrow_optimum_among_idle_knobs():
    def truth(knobs):
        miss = math.log10(knobs["lr"] / 0.003) ** 2 + 0.3 * math.log2(knobs["frames"] / 4) ** 2
        return Truth(
            knobs["frames"] * knobs["size"], math.exp(-miss) * (1 + (knobs["backbone"] == "c")) / 2
        )

    space = WIDE.replace("}}", "}, backbone: [a, b, c, d]}")
    # One seed in five misses one of these, and which ones do depends on the CPU's rounding.
    states = [Simulation(space, trials=30, seed=it, budget_s=1e4).run(truth) for it in range(17)]
    best = statistics.median(front_of(points_of(it.trials))[-1].metric for it in states)
    assert best > 0.95  # one random draw in 180 does as well
    assert statistics.median(default_pick(it).trial.knobs["size"] for it in states) <= 4


@pytest.mark.parametrize(("trials", "is_raised"), [(12, False), (10_000, True)])
def test_the_bar_is_above_the_best_score_only_where_time_ends_the_race(
    monkeypatch, trials, is_raised
):
    leads, rate = [], race.acquisition_values

    def spy(target, *rest):
        leads.append(target.bar - (target.least_score + 0.01))
        return rate(target, *rest)

    monkeypatch.setattr(race, "acquisition_values", spy)
    Simulation(WIDE, trials=trials, budget_s=1e5).run(lambda _: Truth(100, 0.5), until_s=3000)
    leads = [it for it in leads if math.isfinite(it)]
    assert {it > 1e-6 for it in leads} == {is_raised}


def test_quick_crashes_of_one_backbone_do_not_end_a_sweep_with_long_epochs():
    def truth(knobs):
        return Truth(100, 0.5, failure="crashed" if "bad" in knobs["backbone"] else None)

    space = WIDE.replace("}}", "}, backbone: [small, bad, also_bad, bad_too]}")
    state = Simulation(space, slots=8, trials=16, budget_s=14400).run(truth)
    assert sum(trial.has_failed for trial in state.trials) >= 3
    assert state.ended.ending == "trials"


def test_long_clips_are_tried_although_cheap_trials_never_run_out():
    space = "{frames: [3, 8, 16, 32], lr: {low: 1e-4, high: 1e-2, log: true}}"
    sweep = Simulation(space, slots=1, budget_s=14400, epochs=6, baseline={"frames": 32})
    state = sweep.run(
        lambda knobs: Truth(56 * knobs["frames"], 1 - 1 / knobs["frames"] - knobs["lr"])
    )
    assert max(point.trial.knobs["frames"] for point in points_of(state.trials)) >= 8


def test_a_fault_in_the_night_stops_the_sweep_and_costs_no_configuration():
    sweep = Simulation("{frames: {low: 1, high: 6}, size: {low: 1, high: 4}}")
    state = sweep.run(
        lambda knobs: usual_truth(knobs) if sweep.now < 20 else Truth(1, 0, 1, "crashed")
    )
    assert state.phase == "failed"
    assert 3 <= sum(trial.has_failed for trial in state.trials) <= 6
    sweep.record(events.RunStarted(hardware=hardware(), budget_s=3600))
    assert [trial.status for trial in sweep.run().trials] == ["complete"] * 24


def test_a_run_of_bad_configurations_is_not_taken_for_a_broken_machine():
    def truth(knobs):
        return usual_truth(knobs) if knobs["size"] == 1 else Truth(1, 0, failure="crashed")

    state = Simulation("{size: {low: 1, high: 12}}", slots=1).run(truth)
    assert (state.ended.ending, len(state.trials)) == ("space", 12)


def test_added_time_goes_first_to_the_trials_that_the_budget_cut_off():
    sweep = Simulation("{size: [5, 6]}", baseline={"size": 5}, slots=1)
    state = sweep.run(until_s=12)
    sweep.record(events.JobEnded(job=state.job_count - 1, outcome="out_of_budget"))
    sweep.record(events.RunEnded(ending="budget"))
    assert (state.baseline.status, len(state.baseline.curve)) == ("stopped", 2)
    sweep.record(events.RunStarted(hardware=hardware(1), budget_s=7200))
    assert [trial.status for trial in sweep.run().trials] == ["complete"] * 2
    assert len(sweep.events(events.EpochFinished)) == 6


def test_a_file_of_the_data_that_is_gone_ends_the_sweep_at_the_first_crash():
    state = Simulation(WIDE, trials=1).run(lambda _: Truth(1, 0, failure="crashed"))
    data = updated(state.spec.data, path=Path("/videos"))
    state.spec = updated(state.spec, data=data)
    assert ending_from_crashes(state) is None
    cause = "FileNotFoundError: [Errno 2] No such file or directory: '/videos/a/b.mp4'"
    state.crashes[-1] = replace(state.crashes[-1], cause=cause, missing_file="/videos/a/b.mp4")
    assert "a file of the data is gone" in ending_from_crashes(state).detail
