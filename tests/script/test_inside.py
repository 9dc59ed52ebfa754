"""Jobs and sweeps of an unedited PyTorch script, which the start-up hook times and shortens."""

import json
import os
import shutil
import subprocess

import pytest

from sweeper.config.command import ResultSource
from sweeper.state.events import BudgetPlanned, EpochFinished, JobEnded, JobTimed, TrainingLoader
from sweeper.worker.job import JobWarning
from sweeper.worker.launcher import Launcher
from sweeper.worker.supervisor import Supervisor
from tests.script.test_jobs import new_job
from tests.support.commands import SUPPORT, events_of, sweeper, sweeper_json

TRAIN = ("{python}", str(SUPPORT / "torch_program.py"), "--epochs", "{epochs}")
NUMBERED = ResultSource(patterns=(r"Epoch (?P<epoch>\d+): accuracy (?P<metric>[\d.]+)",))
UNNUMBERED = ResultSource(patterns=(r"accuracy (?P<metric>[\d.]+)",))
LOADER = TrainingLoader(name="shuffled Points 1", steps=20, can_be_cut=True)
QUARTER = {"loader": LOADER, "is_cut": True, "data_fraction": 0.25}


@pytest.fixture(scope="module")
def launcher():
    launcher = Launcher(runs_commands=True)
    yield launcher
    launcher.close()


@pytest.fixture
def run(launcher, tmp_path):
    def run(*arguments, results=NUMBERED, goal="maximize", settings=None, **fields):
        command, settings = (
            {"results": results, "goal": goal},
            {"uses_hook": True} | (settings or {}),
        )
        job = new_job(tmp_path, (*TRAIN, *arguments), command, settings, **fields)
        supervisor, reports = Supervisor(job, launcher), []
        while not reports or not isinstance(reports[-1], JobEnded):
            reports += supervisor.reports(1)
        return reports

    return run


def only(kind, reports, outcome="done"):
    assert reports[-1].outcome == outcome, reports[-1].cause
    return [report for report in reports if isinstance(report, kind)]


def test_steps_time_an_epoch_that_is_never_finished_and_a_cut_run_shows_validation(run):
    reports = run("--items", "400", "--load-ms", "5", "--batch", "1", kind="timing", measure_s=0.3)
    timing = only(JobTimed, reports)[0].timing
    assert timing.loader == TrainingLoader(name="shuffled Points 1", steps=400, can_be_cut=True)
    assert not timing.needs_epochs
    assert min(timing.epoch_time_s, timing.val_time_s) >= 2  # 400 sleeps each
    assert only(JobWarning, reports) == []


@pytest.mark.slow
@pytest.mark.parametrize("loader", ["plain", "other", "busy"])
def test_a_cut_training_reports_its_share_of_the_time_without_validation(run, tmp_path, loader):
    arguments = (
        "--loader",
        loader,
        "--load-ms",
        "5" if loader != "busy" else "3",
        "--out",
        "{trial_dir}",
    )
    epochs = [it.epoch for it in only(EpochFinished, run(*arguments, settings=QUARTER))]
    assert json.loads((tmp_path / "trial/seen.json").read_text())["steps"] == [5, 5, 5]
    assert [(it.number, it.is_steady) for it in epochs] == [(1, False), (2, True), (3, True)]
    for epoch in epochs:
        assert 0.03 <= epoch.data_wait_s <= epoch.train_time_s
        assert epoch.val_time_s >= 0.2


@pytest.mark.slow
def test_a_trial_that_cannot_be_cut_is_not_compared_with_those_that_were(run):
    ended = only(JobEnded, run("--loader", "list", settings=QUARTER), "crashed")[0]
    assert "could not be shortened" in ended.cause


@pytest.mark.slow
def test_a_script_that_prints_only_its_last_score_or_nothing(run):
    settings = {"loader": LOADER}
    reports = run("--prints", "last", results=UNNUMBERED, settings=settings)
    assert [it.epoch.is_scored for it in only(EpochFinished, reports)] == [False, False, True]
    reports = run("--prints", "nothing", results=ResultSource(), goal="none", settings=settings)
    assert [it.epoch.number for it in only(EpochFinished, reports)] == [1, 2, 3]


@pytest.mark.slow
def test_a_scripts_own_report_wins(run):
    reports = run("--prints", "own", results=ResultSource(), settings={"loader": LOADER})
    assert [it.epoch.train_time_s for it in only(EpochFinished, reports)] == 3 * [pytest.approx(77)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loader", "reason"), [("by_steps", "whole passes"), ("stream", "iterable")]
)
def test_where_passes_are_no_epochs_it_says_so_and_times_from_outside(run, loader, reason):
    reports = run("--loader", loader, "--load-ms", "1", kind="timing", measure_s=60)
    timing = only(JobTimed, reports)[0].timing
    assert (timing.loader, timing.needs_epochs) == (None, True)
    assert [reason in it.text for it in only(JobWarning, reports)] == [True]


@pytest.mark.slow
def test_a_wrong_pattern_is_found_by_the_first_timing(run):
    wrong = ResultSource(patterns=(r"top1 (?P<metric>[\d.]+)",))
    reports = run("--load-ms", "1", results=wrong, kind="timing", measure_s=60)
    assert only(JobEnded, reports, "crashed")[0].reason == "no_result"


@pytest.mark.slow
def test_a_sweep_on_a_share_of_each_epoch_and_a_pick_that_runs_whole_and_can_move(tmp_path):
    (project := tmp_path / "project").mkdir()
    shutil.copy(SUPPORT / "torch_program.py", project / "train.py")
    command = [
        "{python}",
        "train.py",
        "--epochs",
        "{epochs}",
        "--lr",
        "{lr}",
        "--out",
        "{trial_dir}",
    ]
    file = {"command": command, "results": {"patterns": list(NUMBERED.patterns)}}
    file |= {"epochs": 2, "target_epochs": 2, "baseline": {"lr": 0.1}, "knobs": {"lr": [0.1]}}
    (project / "sweep.yaml").write_text(json.dumps(file))
    options = "--data-fraction", "0.25", "--trials", "1", "--cpu-slots", "1", "--out", "sweep"
    sweeper("run", "sweep.yaml", *options, cwd=project)
    assert events_of(project / "sweep", BudgetPlanned)[-1].plan.portions.train == 0.25
    assert json.loads((project / "sweep/trials/trial-0000/seen.json").read_text())["steps"] == [
        5,
        5,
    ]

    repeated = sweeper_json("train", "sweep", "--as-trial", cwd=project)
    score = events_of(project / "sweep", EpochFinished)[1].epoch.metric
    assert repeated["metric"] == score

    moved = project.rename(tmp_path / "moved")
    script, env = moved / "sweep/recommended.sh", os.environ | {"PICK_EPOCHS": "4"}
    subprocess.run([script, "--batch", "8"], check=True, capture_output=True, env=env)
    seen = json.loads((moved / "sweep/picks/trial-0000/seen.json").read_text())
    assert (seen["steps"], seen["hook"]) == ([10, 10, 10, 10], False)


@pytest.mark.slow
def test_validation_from_the_training_set_is_never_cut(run, tmp_path):
    split = only(JobTimed, run("--loader", "split", kind="timing", measure_s=60))[0].timing.loader
    assert split.can_be_cut
    run("--loader", "split", "--out", "{trial_dir}", settings=QUARTER | {"loader": split})
    seen = json.loads((tmp_path / "trial/seen.json").read_text())
    assert (seen["steps"], seen["validated"]) == ([3, 3, 3], [40, 40, 40])
    reports = run("--loader", "same", "--load-ms", "3", kind="timing", measure_s=60)
    same = only(JobTimed, reports)[0].timing.loader
    assert same is None or not same.can_be_cut
