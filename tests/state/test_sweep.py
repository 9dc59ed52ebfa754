import pytest

from sweeper.state import events
from tests.support.simulation import Simulation, hardware, make_epoch


@pytest.fixture
def sweep():
    sweep = Simulation()
    for number in range(2):
        knobs = sweep.state.spec.baseline | {"size": number + 1}
        sweep.record(events.TrialProposed(trial=number, knobs=knobs, drawn=knobs))
    return sweep


def start(sweep, trial, kind):
    job = sweep.state.job_count
    sweep.record(events.JobStarted(job=job, trial=trial, kind=kind))
    return job


def train(sweep, job, times_s, device="cpu"):
    for number, time_s in enumerate(times_s, start=1):
        epoch = make_epoch(number, number / 10, time_s, is_steady=number > 1)
        sweep.record(events.EpochFinished(job=job, epoch=epoch, device_name=device))


def test_the_score_is_the_last_epochs_and_the_time_leaves_out_warm_up(sweep):
    train(sweep, start(sweep, 0, "train"), [50, 2, 4])
    trial = sweep.state.trials[0]
    assert (trial.status, trial.metric, trial.epoch_time_s) == ("complete", 0.3, 3)
    assert not trial.epoch_time_estimated


def test_a_time_beside_a_neighbour_is_an_estimate_until_taken_alone(sweep):
    jobs = [start(sweep, 0, "train"), start(sweep, 1, "train")]
    train(sweep, jobs[0], [9, 9, 9])
    assert sweep.state.trials[0].epoch_time_estimated
    for job in jobs:
        sweep.record(events.JobEnded(job=job, outcome="done"))
    timing = events.Timing(epoch_time_s=5, val_time_s=0, startup_s=0, is_whole_pass=True)
    sweep.record(events.JobTimed(job=start(sweep, 0, "timing"), timing=timing, device_name="cpu"))
    assert sweep.state.trials[0].epoch_time_s == 5
    assert not sweep.state.trials[0].epoch_time_estimated


def test_a_time_from_another_model_of_gpu_is_an_estimate(sweep):
    train(sweep, start(sweep, 0, "train"), [1, 1, 1], device="older card")
    assert sweep.state.trials[0].epoch_time_estimated


def test_other_hardware_keeps_scores_and_drops_times(sweep):
    train(sweep, start(sweep, 0, "train"), [1, 1, 1])
    sweep.record(events.RunStarted(hardware=hardware(name="faster"), budget_s=99))
    assert (sweep.state.trials[0].metric, sweep.state.trials[0].epoch_time_s) == (0.3, None)


def test_a_killed_driver_leaves_its_trial_paused(sweep):
    train(sweep, start(sweep, 0, "train"), [1, 1])
    sweep.state.abandon()
    trial = sweep.state.trials[0]
    assert (sweep.state.phase, trial.status, len(trial.curve)) == ("interrupted", "paused", 2)
    assert trial.metric is None


@pytest.mark.parametrize(
    ("is_transient", "statuses"), [(True, ["paused", "crashed"]), (False, ["crashed"])]
)
def test_only_what_may_be_transient_is_retried_and_only_once(sweep, is_transient, statuses):
    for status in statuses:
        job = start(sweep, 0, "train")
        sweep.record(events.JobEnded(job=job, outcome="crashed", may_be_transient=is_transient))
        assert sweep.state.trials[0].status == status


@pytest.mark.parametrize(("outcome", "status"), [("crashed", "complete"), ("host_oom", "host_oom")])
def test_a_finished_trial_falls_only_to_a_broken_limit(sweep, outcome, status):
    train(sweep, job := start(sweep, 0, "train"), [1, 1, 1])
    sweep.record(events.JobEnded(job=job, outcome="done"))
    sweep.record(events.JobEnded(job=start(sweep, 0, "timing"), outcome=outcome))
    assert sweep.state.trials[0].status == status


def test_a_disturbed_measurement_alone_counts_only_once_it_is_repeated(sweep):
    jobs = [start(sweep, 0, "train"), start(sweep, 1, "train")]
    train(sweep, jobs[0], [3, 3, 3])
    for job in jobs:
        sweep.record(events.JobEnded(job=job, outcome="done"))
    timing = events.Timing(epoch_time_s=5, val_time_s=0, startup_s=0, is_whole_pass=True)
    sweep.record(events.JobTimed(job=start(sweep, 0, "timing"), timing=timing, device_name="cpu"))
    trial = sweep.state.trials[0]
    assert (trial.epoch_time_s, trial.epoch_time_estimated) == (3, True)
    sweep.record(events.JobTimed(job=sweep.state.job_count - 1, timing=timing, device_name="cpu"))
    trial = sweep.state.trials[0]
    assert (trial.epoch_time_s, trial.epoch_time_estimated) == (5, False)


def test_a_short_timing_does_not_replace_the_trainings_gpu_figures(sweep):
    for kind, utilization, peak in (("probe", 0.1, 5), ("train", 0.9, 6), ("timing", 0.2, 7)):
        usage = events.Usage(gpu_utilization=utilization, peak_vram_bytes=peak)
        sweep.record(events.JobEnded(job=start(sweep, 0, kind), outcome="done", usage=usage))
    assert sweep.state.trials[0].usage == events.Usage(gpu_utilization=0.9, peak_vram_bytes=7)


def test_a_knob_that_the_task_has_gained_is_fixed_for_every_trial(sweep):
    sweep.record(events.RunStarted(hardware=hardware(), budget_s=99, added_knobs={"new": 1}))
    state = sweep.state
    assert (state.trials[0].knobs["new"], state.spec.baseline["new"]) == (1, 1)
    assert state.spec.space.domains["new"].values == (1,)
