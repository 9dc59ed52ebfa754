"""Real programs under the real supervisor."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from sweeper.config.command import Command, ResultSource
from sweeper.config.options import CacheSettings, Limits
from sweeper.state.events import EpochFinished, JobEnded, JobTimed
from sweeper.worker.job import CommandRun, Job, JobWarning, Progress
from sweeper.worker.launcher import Launcher
from sweeper.worker.supervisor import Supervisor
from sweeper.workload.cache import cache_access
from tests.support.commands import PROGRAM, SUPPORT, assert_nothing_left, wait_for

TRAIN = (*PROGRAM, "--epochs", "{epochs}")
TEXT = ResultSource(patterns=(r"Epoch (?P<epoch>\d+).*accuracy (?P<metric>[\d.]+)",))
DOCKER = ("{python}", str(SUPPORT / "fake_docker.py"))
SCORES = pytest.approx([0.3, 0.51, 0.657])


@pytest.fixture(scope="module")
def cgroups(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SWEEPER_CGROUP_ROOT", str(root := tmp_path_factory.mktemp("cgroup")))
        yield root


@pytest.fixture(scope="module")
def launcher(cgroups):
    launcher = Launcher(runs_commands=True)
    yield launcher
    launcher.close()
    assert_nothing_left()


def new_job(folder, arguments, command=None, run=None, **fields):
    command = Command(folder=folder, arguments=arguments, **command or {})
    usual = {"id": 1, "kind": "train", "task": "", "data_index": folder, "knobs": {}, "epochs": 3}
    usual |= {"seed": 0, "device": "cpu", "device_name": "cpu", "threads": 1, "log": folder / "log"}
    usual |= {"cores": [max(os.sched_getaffinity(0))], "scratch": folder, "checkpoint": folder}
    usual |= {"cache": cache_access(CacheSettings(), None), "ram_share_bytes": 2**33}
    run = CommandRun(command=command, trial_dir=folder / "trial", **run or {})
    return Job(run=run, **usual | fields)


@pytest.fixture
def run(launcher, tmp_path):
    def run(*arguments, **fields):
        supervisor, reports = Supervisor(new_job(tmp_path, arguments, **fields), launcher), []
        while not reports or not isinstance(reports[-1], JobEnded):
            reports += [
                it for it in supervisor.reports(1) if not isinstance(it, Progress | JobWarning)
            ]
        assert launcher.server.children() == []
        return reports

    return run


def metrics(reports):
    assert (reports[-1].outcome, reports[-1].cause) == ("done", "")
    return [it.epoch.metric for it in reports if isinstance(it, EpochFinished)]


def test_a_knob_arrives_as_one_literal_argument_and_nothing_else_runs(run, tmp_path):
    (tmp_path / "x").touch()
    value = "a; rm x $(y) {z}"
    command = {"env": {"NOTE": "<{note}>"}, "config": "a.yaml", "config_text": "n: {note} ${note}"}
    reports = run(
        *TRAIN, "--note", "{note}", "--out", "{trial_dir}", knobs={"note": value}, command=command
    )
    assert metrics(reports) == SCORES
    seen = json.loads((tmp_path / "trial/seen.json").read_text())
    assert (seen["argv"][2:4], seen["env"]["NOTE"]) == (["--note", value], f"<{value}>")
    assert (tmp_path / "trial/a.yaml").read_text() == f"n: {value} ${{note}}"
    assert (tmp_path / "x").exists()
    assert (seen["cores"], seen["env"]["CUDA_VISIBLE_DEVICES"]) == (
        [max(os.sched_getaffinity(0))],
        "",
    )


def test_patterns_and_files(run):
    assert metrics(run(*TRAIN, "--style", "text", command={"results": TEXT})) == SCORES
    results = ResultSource(file="*.csv", keys={"metric": ("val_acc",)})
    arguments = (*TRAIN, "--style", "csv", "--out", "{trial_dir}")
    assert metrics(run(*arguments, command={"results": results})) == SCORES


def test_setup_evaluation_and_a_program_that_would_go_on(run, tmp_path):
    command = {
        "setup": ("{python}", "-c", "open('made', 'w')"),
        "evaluate": ("{python}", "-c", "print('Epoch 0 accuracy 99%')"),
        "results": TEXT,
    }
    reports = run(
        *PROGRAM, "--epochs", "9999", "--style", "text", "--step-ms", "5", command=command
    )
    assert metrics(reports)[-1] == 0.99
    assert [it.epoch.is_scored for it in reports[:-1]] == [False, False, True]
    assert (tmp_path / "made").exists()


def test_a_flood_loses_no_result_and_fills_no_disk(run, tmp_path):
    assert metrics(run(*TRAIN, "--fault", "flood")) == SCORES
    log = (tmp_path / "log").read_text()
    assert len(log) < 10 * 2**20
    assert '"epoch": 3' in log


@pytest.mark.parametrize("stop", [("--stop", "{stop_epoch}"), ("--step-ms", "150")])
def test_it_pauses_and_goes_on_from_its_checkpoint(run, stop):
    arguments = (*TRAIN, *stop, "--style", "text", "--save", "{checkpoint}", "--resume", "{resume}")
    first = metrics(run(*arguments, command={"results": TEXT}, last_epoch=1))
    assert len(first) < 3
    rest = metrics(run(*arguments, command={"results": TEXT}, epochs_recorded=len(first)))
    assert first + rest == SCORES


def test_a_stint_goes_on_until_it_has_a_score_and_a_lost_result_is_made_again(run, tmp_path):
    arguments = (*TRAIN, "--stop", "{stop_epoch}", "--save", "{checkpoint}", "--resume", "{resume}")
    assert metrics(run(*arguments, "--style", "seldom", last_epoch=1)) == [0.51, 0.51]
    assert len(metrics(run(*arguments, epochs_recorded=2))) == 1
    assert metrics(run(*arguments, epochs_recorded=2)) == SCORES
    assert (tmp_path / "trial-attempt-1/checkpoint").exists()


def test_a_probe_takes_steps_where_there_are_any_and_else_two_epochs(run):
    arguments = (*TRAIN, "--step-ms", "5")
    probed, _ = run(*arguments, "--style", "steps", "--steps", "100000", kind="probe", measure_s=60)
    assert (probed.timing.needs_epochs, probed.timing.is_whole_pass) == (False, False)
    assert probed.timing.epoch_time_s >= 400
    probed, _ = run(*arguments, "--steps", "60", kind="probe", epochs=9999)
    assert (probed.timing.needs_epochs, probed.timing.is_whole_pass) == (True, True)


def test_a_training_without_a_probe_times_itself(run):
    reports = run(*TRAIN, "--step-ms", "20", run={"wants_timing": True, "data_fraction": 0.1})
    assert next(it for it in reports if isinstance(it, JobTimed)).timing.epoch_time_s >= 2


@pytest.mark.parametrize(
    ("more", "outcome", "cause"),
    [
        (("--fault", "hog"), "host_oom", "over --max-ram 300MiB"),
        (("--fault", "nan"), "diverged", "is no number in epoch"),
        (("--fault", "1/0"), "crashed", "code 1. It last printed: ZeroDivisionError"),
        (("--fault", "sys.exit('CUDA out of memory. Tried')"), "gpu_oom", "CUDA out of memory"),
        (("--fault", "os.kill(os.getpid(), 9)"), "crashed", "killed by SIGKILL"),
        (("--fault", "print('Execution status: FAIL'); sys.exit()"), "crashed", "status: FAIL"),
        (("--fault", "time.sleep(600)"), "hung", "no progress"),
        (("--epochs", "4"), "crashed", "it reported 4 epochs, and not 3"),
    ],
)
def test_each_fault_is_told_apart(run, tmp_path, more, outcome, cause):
    limits = Limits(max_ram_bytes=300 * 2**20, stall_timeout_s=2 if outcome == "hung" else None)
    ended = run(*TRAIN, *more, limits=limits)[-1]
    assert (ended.outcome, cause in ended.cause) == (outcome, True), ended.cause
    assert outcome != "hung" or "most recent call first" in (tmp_path / "log").read_text()


def test_two_unnumbered_lines_an_epoch_are_not_taken_for_two_epochs(run):
    script = "for n in range(3): print('acc', n); print('acc', n + 0.5)"
    results = ResultSource(patterns=(r"acc (?P<metric>\S+)",))
    ended = run("{python}", "-c", script, command={"results": results})[-1]
    assert ended.cause.startswith("it reported 6 epochs, and not 3")


def test_an_empty_knob_leaves_its_flag_out(run, tmp_path):
    run(*TRAIN, "{flag}", "--out", "{trial_dir}", knobs={"flag": ""})
    assert json.loads((tmp_path / "trial/seen.json").read_text())["argv"][2] == "--out"


def test_no_result_names_the_pattern_and_the_last_lines(run):
    results = ResultSource(patterns=(r"val (?P<metric>\d+)",))
    cause = run(*TRAIN, "--style", "text", command={"results": results})[-1].cause
    assert r"Expected a line that matches val (?P<metric>\d+)" in cause
    assert cause.endswith("Epoch 2: error 0.117649, accuracy 65.70%")


def test_a_pattern_that_misses_only_by_its_case_is_told_so(run):
    results = ResultSource(patterns=(r"epoch (?P<epoch>\d+)",))
    cause = run(*TRAIN, "--style", "text", command={"results": results})[-1].cause
    assert "differs only in upper and lower case" in cause


def contained(held_mb, *more):
    command = {"cleanup": (*DOCKER, "rm", "{container_id}"), "is_container": True}
    return (*DOCKER, "run", "{cid_file}", held_mb, *TRAIN, "--step-ms", "40", *more), command


@pytest.mark.parametrize(
    ("held_mb", "outcome", "peak_mb"),
    [("700", "done", 700), ("unseen", "done", None), ("2000", "host_oom", 2000)],
)
def test_a_containers_memory_is_its_cgroups_or_unknown(run, cgroups, held_mb, outcome, peak_mb):
    (cgroups / "removed").unlink(missing_ok=True)
    arguments, command = contained(held_mb)
    ended = run(*arguments, command=command, limits=Limits(max_ram_bytes=2**30))[-1]
    assert (ended.outcome, ended.usage.peak_ram_bytes) == (outcome, peak_mb and peak_mb * 2**20)
    assert (cgroups / "removed").read_text().count("c0ffee" * 10) == 1


def test_the_cleanup_runs_even_if_sweeper_is_killed(cgroups, tmp_path):
    (cgroups / "removed").unlink(missing_ok=True)
    job = new_job(tmp_path, *contained("1", "--fault", "time.sleep(600)"))
    script = (
        "import sys, time; from sweeper.worker import job, launcher, supervisor;"
        "supervisor.Supervisor(job.Job.model_validate_json(sys.argv[1]), launcher.Launcher(True));"
        "time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script, job.model_dump_json()]) as process:
        try:
            wait_for(
                lambda: job.log.exists() and "epoch" in job.log.read_text().partition("\n")[2], "it"
            )
        finally:
            process.send_signal(signal.SIGKILL)
    wait_for(lambda: "cleanup exited with code 0" in job.log.read_text(), "the cleanup")
    assert (cgroups / "removed").read_text().startswith("c0ffee")


def test_a_program_that_stops_early_has_finished_with_its_last_score(run):
    reports = run(*TRAIN, "--fault", "sys.exit()", epochs=4, wants_score=True)
    assert metrics(reports) == pytest.approx([0.3] * 4)
    epochs = [it.epoch for it in reports[:-1]]
    assert [it.is_trained for it in epochs] == [True, False, False, False]
    assert epochs[-1].is_scored and epochs[-1].score.metric == pytest.approx(0.3)


def test_the_best_epoch_is_the_score_of_a_program_that_keeps_it_even_across_a_pause(run):
    arguments = (*TRAIN, "--stop", "{stop_epoch}", "--save", "{checkpoint}", "--resume", "{resume}")
    arguments += ("--fault", "weight = 0")
    command = {"results": ResultSource(best_epoch=True)}
    assert metrics(run(*arguments, command=command, last_epoch=1)) == [0.3]
    assert metrics(run(*arguments, command=command, epochs_recorded=1, last_epoch=2)) == [0.3]


def test_a_program_gets_its_secrets_and_its_log_does_not(run, tmp_path):
    fault = "sys.exit(os.environ['WANDB_API_KEY'] + ' ' + str(sys.argv[::-1]))"
    command = {"env": {"WANDB_API_KEY": "wandb-123456"}}
    ended = run(*TRAIN, "--fault", fault, "--note", "s3://me:hunter22@x", command=command)[-1]
    told = ended.cause + (tmp_path / "log").read_text()
    assert "*** [" in ended.cause and "wandb-123456" not in told and "hunter22" not in told


def test_an_epoch_in_which_we_were_suspended_is_not_timed(run, launcher, monkeypatch):
    receive = launcher.receive

    def suspended_in_the_second_epoch(timeout_s):
        messages = receive(timeout_s)
        if any(isinstance(it, EpochFinished) and it.epoch.number == 2 for it in messages):
            time.sleep(1)
        return messages

    monkeypatch.setattr("sweeper.worker.supervisor._SUSPENDED_S", 1)
    monkeypatch.setattr(launcher, "receive", suspended_in_the_second_epoch)
    reports = run(*TRAIN, "--step-ms", "20")
    assert metrics(reports) == SCORES
    assert not reports[1].epoch.is_steady


def test_a_short_timing_does_not_take_the_imports_for_an_epoch(run):
    timed, _ = run(*TRAIN, "--step-ms", "20", kind="timing", measure_s=0, epochs=9999)
    assert timed.timing.is_whole_pass, "from a later epoch than the first"
