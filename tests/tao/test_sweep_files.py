"""The ready-made sweep files, with a stand-in for Docker and TAO."""

import os
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.config.options import SweepRequest
from sweeper.state.events import EpochFinished, JobEnded
from sweeper.tao.mounts import Mounts, read_mounts
from sweeper.tao.networks import NETWORKS
from sweeper.tao.spec import read_spec
from sweeper.tao.sweep_files import sweep_file_for
from sweeper.worker.job import CommandRun
from sweeper.worker.launcher import Launcher
from sweeper.worker.supervisor import Supervisor
from sweeper.workload.read_settings import read_settings
from tests.script.test_jobs import new_job
from tests.support.commands import sweeper, sweeper_json
from tests.tao.specs import BY_NETWORK, DETECTNET, OLD_ACTION, spec_at


@pytest.fixture(scope="module", autouse=True)
def docker(tmp_path_factory):
    program = tmp_path_factory.mktemp("bin") / "docker"
    stand_in = Path(__file__).with_name("stand_in.py")
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{stand_in}" "$@"\n')
    program.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
        yield


@pytest.fixture(scope="module")
def launcher(docker):
    launcher = Launcher(runs_commands=True)
    yield launcher
    launcher.close()


def settings_for(spec, folder, image=None):
    (file := folder / "sweep.yaml").write_text(sweep_file_for(spec, read_mounts(), image)[0])
    return read_settings(SweepRequest(task=str(file)))


def test_each_network_has_one():
    assert {it.name for it in (files("sweeper.tao") / "sweeps").iterdir()} == {
        f"{name}.yaml" for name in NETWORKS
    }


def test_every_real_spec_gives_a_file_whose_baseline_is_the_spec(real_data, tmp_path):
    paths = sorted((real_data / "tao-specs").glob("*_*"))
    assert len(paths) == 13
    for spec in map(read_spec, paths):
        own = {"workers": 8} | spec.knobs
        assert settings_for(spec, tmp_path).baseline.items() <= own.items()


def test_a_path_that_no_mount_covers_is_named(tmp_path):
    spec = spec_at(tmp_path, DETECTNET)
    assert "covers /data/first" in sweep_file_for(spec, Mounts())[1][0]
    assert "covers" not in str(sweep_file_for(spec, read_mounts())[1])


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NETWORKS, "old_action", "action_5"])
def test_a_trial_renders_its_spec_and_its_lines_are_read(launcher, tmp_path, mounted, name):
    (folder := tmp_path / "my {specs}").mkdir()
    text = (BY_NETWORK | {"action_5": BY_NETWORK["action_recognition"]}).get(name, OLD_ACTION)
    image = "tao-toolkit:5.5.0-pyt" if name == "action_5" else None
    settings = settings_for(spec_at(folder, text), tmp_path, image)
    knobs = settings.baseline | {"batch_size": 60, "input_size": 256, "gpus_per_trial": 1}
    run = CommandRun(command=settings.task.command, trial_dir=tmp_path / "trial")
    job = updated(new_job(tmp_path, ("",), knobs=knobs), run=run)
    supervisor, reports = Supervisor(job, launcher), []
    while not reports or not isinstance(reports[-1], JobEnded):
        reports += supervisor.reports(1)
    assert (reports[-1].outcome, reports[-1].cause) == ("done", "")
    scores = [it.epoch.metric for it in reports if isinstance(it, EpochFinished)]
    assert len(scores) == 3 and scores[-1] == pytest.approx(0.6)
    assert name == "unet" or scores[:2] == pytest.approx([0.2, 0.4])  # it is scored only once
    assert read_spec(next(run.trial_dir.glob("spec.*"))).size[0] == 256
    assert f"-v {mounted}:/data" in job.log.read_text()


@pytest.mark.slow
def test_a_pick_from_tao_itself_is_written_with_its_rate(tmp_path):
    spec_at(tmp_path, BY_NETWORK["yolo_v4_tiny"])
    sweeper("tao", "sweep", "spec.txt", "-o", "tao.yaml", cwd=tmp_path)
    shown = sweeper_json(
        *("run", "tao.yaml", "--out", "sweep", "--epochs", 2, "--trials", 3),
        *("--set", "batch_size=40", "--baseline", "batch_size=4", "--set", "lr=0.002"),
        *("--set", "workers=2", "--set", "use_multiprocessing=true"),
        cwd=tmp_path,
    )
    assert shown["trials"][shown["recommended"]]["metric"] == pytest.approx(0.4)
    for origin in ("sweep", "sweep/recommended.yaml"):
        command = "tao", "apply", "spec.txt", "--from", origin, "-o", "new.txt"
        applied = sweeper_json(*command, cwd=tmp_path)
        assert (applied["knobs"]["batch_size"], applied["knobs"]["lr"]) == (40, 0.002)
        assert applied["no_setting"] == {}


def test_trials_stay_out_of_the_real_run(tmp_path):
    spec = spec_at(tmp_path, BY_NETWORK["action_recognition"])
    assert {
        "train.results_dir=/sweeper/results/train",
        "train.resume_training_checkpoint_path=null",
        "train.gpu_ids=[0]",
    } <= set(settings_for(spec, tmp_path).task.command.arguments)
    resuming = spec_at(tmp_path, f"{OLD_ACTION}\nresume_training_checkpoint_path: /a.tlt\n")
    with pytest.raises(BadInputError, match="would make every trial resume"):
        sweep_file_for(resuming, Mounts())


@pytest.mark.parametrize(("kind", "streams"), [("of", {"of"}), ("joint", {"of", "rgb"})])
def test_an_optical_flow_model_is_swept_by_its_own_length(tmp_path, kind, streams):
    text = f"model: {{model_type: {kind}, of_seq_length: 32}}\ndataset: {{batch_size: 8}}\n"
    baseline = settings_for(spec_at(tmp_path, text), tmp_path).baseline
    assert {name.removesuffix("_seq_length") for name in baseline if "seq" in name} == streams
    assert baseline["of_seq_length"] == 32


def test_a_mistyped_model_type_is_not_read_as_rgb(tmp_path):
    with pytest.raises(BadInputError, match=r"line 1: .*model_type 'flow'"):
        spec_at(tmp_path, "model: {model_type: flow}\ndataset: {batch_size: 8}\n")
