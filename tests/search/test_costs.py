"""Sweeps on a simulated GPU, where starting a job and saving an epoch take longer than training."""

import functools
import math
from dataclasses import dataclass, replace

import pytest

from sweeper.base.record import updated
from sweeper.search.costs import Costs
from sweeper.search.stages.budget import ANCHOR_SHARE
from sweeper.state import events
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState
from tests.support.simulation import Simulation, Truth

CUDA_START_S, FIRST_STEP_S, SAVE_S = 4.0, 1.5, 0.75
JOB_S = 0.1 + CUDA_START_S + FIRST_STEP_S
SPACE = "{frames: [1, 2, 4, 8], size: [1, 2, 4, 8], lr: {low: 0.001, high: 0.1, log: true}}"


def on_a_gpu(knobs, save_s=SAVE_S):
    """Epochs of 0.3 to 19 s."""
    work = knobs["frames"] * knobs["size"]
    metric = 0.9 - 0.5 / work - 0.05 * (math.log10(knobs["lr"]) + 2.3) ** 2
    return Truth(
        0.3 * work,
        metric,
        curve=tuple(metric * (1 - 0.6**epoch) for epoch in range(1, 12)),
        seed_noise=0.005,
        cuda_start_s=CUDA_START_S,
        first_step_s=FIRST_STEP_S,
        save_s=save_s,
    )


@functools.cache
def swept(budget_s=2400, seed=0, truth=on_a_gpu):
    sweep = Simulation(
        SPACE,
        budget_s=budget_s,
        slots=1,
        baseline={"frames": 8, "size": 8},
        sizes=(5000, 300),
        epochs=12,
        fresh_seeds=3,
        seed=seed,
    )
    sweep.run(truth)
    return sweep


@dataclass
class Run:
    forecast_s: float
    epochs: int = 0
    busy_s: float = 0.0


def runs_of(sweep):
    """Each training job, with what was expected of it as it started."""
    state, runs = SweepState(), {}
    for entry in sweep.entries:
        state.apply(entry)
        event = entry.event
        if isinstance(event, events.JobStarted) and (epochs := state.jobs[event.job].epochs):
            costs, trial = Costs.of(state), state.trials[event.trial]
            again_s = costs.at(state.fidelity_of(event.seed)).retraining_s(trial)
            forecast_s = costs.job_s(trial, epochs) if event.kind == "train" else again_s
            runs[event.job] = Run(forecast_s, epochs)
        elif isinstance(event, events.JobEnded) and event.job in runs:
            runs[event.job].busy_s = event.busy_s
    return list(runs.values())


def training_share(sweep):
    """Of the time that the sweep took."""
    runs = runs_of(sweep)
    return sum(run.busy_s - JOB_S - run.epochs * SAVE_S for run in runs) / sweep.now


def test_the_overheads_of_a_job_and_of_an_epoch_are_learnt():
    costs = Costs.of(swept().state)
    assert (costs.switch_s, costs.between_s) == pytest.approx((JOB_S, SAVE_S))


def test_a_journal_whose_probes_knew_no_overheads_still_teaches_them():
    def as_once_stored(entry):
        unknown = {"event": {"timing": {"measuring_s", "save_s"}}}
        return events.Entry.model_validate_json(entry.model_dump_json(exclude=unknown))

    state = SweepState(map(as_once_stored, swept().entries))
    costs = Costs.of(state)
    assert state.save_s is None
    assert (costs.switch_s, costs.between_s) == pytest.approx((JOB_S, SAVE_S))


def test_every_job_takes_what_was_forecast_even_the_first():
    runs = runs_of(swept())
    assert [run.forecast_s for run in runs] == pytest.approx([run.busy_s for run in runs])


def test_the_sweep_confirms_and_times_its_pick_within_the_budget():
    sweep = swept()
    pick = default_pick(sweep.state).trial
    assert sweep.now <= sweep.state.budget_s
    assert len(pick.confirmed) >= 2
    assert not pick.epoch_time_estimated


def test_starting_cuda_does_not_keep_a_timing_from_a_whole_pass():
    """A timing may measure for 15 s here. The pass and its warm-up fit, but not with the start."""
    sweep = swept(900, truth=lambda knobs: replace(on_a_gpu(knobs), epoch_time_s=9.0))
    assert not default_pick(sweep.state).trial.epoch_time_estimated
    assert sweep.now <= 900


def test_most_of_the_budget_goes_to_training():
    assert training_share(swept()) > 0.65


def test_a_paused_trial_had_trained_for_several_times_its_start():
    paused = [run for run in runs_of(swept()) if run.epochs < 12]
    assert paused
    assert min(run.busy_s for run in paused) > 4 * JOB_S


def test_a_short_budget_holds_its_anchor_and_about_the_planned_trials():
    sweep = swept(300)
    trained = sum(bool(trial.curve) for trial in sweep.state.trials)
    assert sweep.now <= 300
    assert runs_of(sweep)[0].busy_s <= ANCHOR_SHARE * 300
    assert trained == pytest.approx(sweep.state.plan.expected_trials, rel=0.4)


def test_a_long_budget_trains_within_twice_the_planned_trials():
    state = swept().state
    assert 0.5 < state.plan.expected_trials / sum(bool(it.curve) for it in state.trials) < 2


def test_data_is_not_cut_where_that_would_save_no_time():
    sweep = swept(240, truth=lambda knobs: replace(on_a_gpu(knobs), epoch_time_s=0.1))
    assert sweep.state.train_share == 1


def test_a_trial_with_a_large_checkpoint_is_costed_by_its_own_jobs():
    def large_baseline(knobs):
        return on_a_gpu(knobs, 3.0 if knobs["frames"] * knobs["size"] == 64 else 0.1)

    state = swept(truth=large_baseline).state
    costs, baseline = Costs.of(state), state.trials[0]
    assert costs.between_s == pytest.approx(0.1)
    work_s = state.epochs * state.train_share * baseline.epoch_time_s
    assert costs.retraining_s(baseline) == pytest.approx(JOB_S + state.epochs * 3 + work_s)


def test_overheads_are_learnt_afresh_on_other_hardware():
    state = SweepState(swept().entries)
    moved = events.RunStarted(hardware=updated(state.hardware, cpu_name="other"), budget_s=2000)
    state.apply(events.Entry(at=2e9, elapsed_s=state.elapsed_s, event=moved))
    costs = Costs.of(state)
    assert (costs.switch_s, costs.between_s) == (0, 0)
