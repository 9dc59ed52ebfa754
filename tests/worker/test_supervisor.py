"""Real child processes that fail in real ways."""

import pytest

from sweeper.config.options import Limits
from sweeper.state.events import EpochFinished, JobTimed
from sweeper.worker import supervisor

GIB = 2**30


def test_a_healthy_job_reports_each_epoch(run):
    *epochs, ended = run({"workers": 2})
    assert [report.epoch.number for report in epochs] == [1, 2, 3]
    assert [report.epoch.is_steady for report in epochs] == [False, True, True]
    assert ended.outcome == "done"
    assert ended.usage.peak_ram_bytes > 100 * 2**20
    assert ended.usage.gpu_utilization is None


@pytest.mark.parametrize("kind", ["probe", "timing"])
def test_a_timing_trains_no_epoch(run, kind, tmp_path):
    whole = dict.fromkeys(("is_whole_pass", "times_saving"), kind == "timing")
    timed, ended = run({"sample_ms": 5.0}, kind=kind, measure_s=60, **whole)
    assert isinstance(timed, JobTimed)
    assert timed.timing.epoch_time_s >= 64 * 0.005
    assert timed.timing.is_whole_pass == (kind == "timing")
    assert ended.outcome == "done"
    assert not (tmp_path / "checkpoint.pt").exists()
    assert 0 < timed.timing.measuring_s < ended.busy_s
    assert (timed.timing.save_s is not None) == (kind == "timing")


@pytest.mark.parametrize(
    ("fault", "outcome", "cause", "may_be_transient"),
    [
        ("hog", "host_oom", "over --max-ram 1.5GiB", False),
        ("worker_hog", "host_oom", "over --max-ram 1.5GiB", False),
        ("gpu_oom", "gpu_oom", "Tried to allocate 2.00 GiB", False),
        ("nan", "diverged", "the loss became nan in epoch 2", False),
        ("raise", "crashed", "ValueError: the toy <b>broke</b>", False),
        ("worker_raise", "crashed", "ValueError: the toy <b>broke</b>", False),
        ("segfault", "crashed", "killed by SIGSEGV", False),
        ("killed", "crashed", "killed by SIGKILL", True),
        ("worker_killed", "crashed", "a loader worker died", True),
    ],
)
def test_each_fault_is_told_apart(run, tmp_path, fault, outcome, cause, may_be_transient):
    limits = Limits(max_ram_bytes=int(1.5 * GIB))
    *epochs, ended = run({"fault": fault, "workers": 2}, limits=limits)
    assert (ended.outcome, ended.may_be_transient) == (outcome, may_be_transient)
    assert ended.reason == {"killed": "killed", "worker_killed": "worker_died"}.get(fault)
    assert cause in ended.cause
    assert "\n" not in ended.cause
    assert len(epochs) == (0 if fault.startswith("worker") else 1)
    assert ended.cause in (tmp_path / "log").read_text()


def test_without_a_limit_a_trial_keeps_to_its_share(run):
    ended = run({"fault": "hog"}, ram_share_bytes=int(1.5 * GIB))[-1]
    assert (ended.outcome, "its share of 1.5GiB" in ended.cause) == ("host_oom", True)


def test_a_kill_by_the_kernel_is_out_of_memory(run, monkeypatch):
    monkeypatch.setattr(supervisor, "kernel_oom_kills", iter([3, 4]).__next__)
    assert run({"fault": "killed"})[-1].outcome == "host_oom"


@pytest.mark.parametrize("fault", ["hang", "worker_hang"])
def test_a_hang_in_c_comes_with_its_stack(run, tmp_path, fault):
    ended = run({"fault": fault, "workers": 1}, limits=Limits(stall_timeout_s=2))[-1]
    assert ended.outcome == "hung"
    assert "in fail" in (tmp_path / "log").read_text()


def test_a_batch_slower_than_the_timeout_is_no_hang_while_samples_arrive(run):
    knobs = {"sample_ms": 50.0, "batch_size": 64, "workers": 1}
    assert run(knobs, epochs=1, limits=Limits(stall_timeout_s=2))[-1].outcome == "done"


def test_a_probe_that_takes_too_long_is_given_up(run):
    ended = run({"sample_ms": 200.0, "batch_size": 64}, kind="probe", give_up_s=1)[-1]
    assert ended.outcome == "too_slow"


def test_pages_shared_with_workers_count_once(run, tmp_path):
    peaks = []
    for workers in (0, 4):
        knobs = {"ballast_mb": 600, "workers": workers, "sample_ms": 20.0}
        ended = run(knobs, epochs=1, checkpoint=tmp_path / f"{workers}.pt")[-1]
        peaks.append(ended.usage.peak_ram_bytes)
    # Counted for each of the eight workers, the ballast would add 4,800 MiB.
    # Either may be the larger, as torch's own pages are shared with other tests' processes.
    assert min(peaks) > 600 * 2**20
    assert peaks[1] < peaks[0] + 1200 * 2**20


def test_an_epoch_that_was_saved_but_never_recorded_is_reported_not_retrained(run, tmp_path):
    (first, _) = run({"fault": "killed"})
    *epochs, _ = run()
    assert all(isinstance(report, EpochFinished) for report in epochs)
    assert epochs[0].epoch == first.epoch
    assert [report.epoch.number for report in epochs] == [1, 2, 3]
    assert [report.epoch.number for report in run(epochs_recorded=2)[:-1]] == [3]
