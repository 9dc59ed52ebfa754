"""A sweep of the user's command loses none of their files, and shares none of their secrets."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.config.options import SweepRequest
from sweeper.script.kept_files import keeping_files, trying_out
from sweeper.script.outputs import fixed_outputs
from sweeper.state.front import default_pick
from sweeper.sweep.code import code_digests
from sweeper.tools.init.run import InitRequest, write_starter
from sweeper.workload.observer import Observer
from sweeper.workload.read_settings import read_settings
from tests.support.commands import REAL_MLFLOW, sweeper
from tests.support.scripted import Scripted
from tests.support.simulation import Simulation, Truth

SCRIPT = """\
import os, sys
from model import SCORE
assert (os.environ["WANDB_API_KEY"], sys.argv[2]) == ("wandb-123456", "hf-654321")
print(sys.argv)
open("best.pt", "w").write("a trial's")
print('sweeper: {"metric": %s}' % SCORE)
"""
FILE = """\
command: ["{python}", train.py, --hf-token, hf-654321, "{x}"]
env: {WANDB_API_KEY: wandb-123456}
epochs: 1
knobs: {x: [1, 2]}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    files = {"train.py": SCRIPT, "model.py": "SCORE = 0.5", "sweep.yaml": FILE, "best.pt": "mine"}
    for name, text in files.items():
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        (["--output-dir", "runs/exp1"], ("--output-dir", "{trial_dir}")),
        (["--save=runs/exp1/best.pt"], ("--save={trial_dir}/best.pt",)),
        (["hydra.run.dir=runs/exp1"], ("hydra.run.dir={trial_dir}",)),
    ],
)
def test_init_points_outputs_at_the_trials_folder_and_a_used_one_is_refused(
    project, typed, written
):
    (project / "runs/exp1").mkdir(parents=True)
    (project / "runs/exp1/best.pt").touch()
    file = write_starter(
        InitRequest(["python", "train.py", *typed], output=project / "new.yaml", runs=False),
        Observer(),
    ).path
    assert read_settings(SweepRequest(task=str(file))).task.command.arguments[2:] == written
    file.write_text(f"epochs: 1\ncommand: {['python', 'train.py', *typed]}")
    with pytest.raises(BadInputError, match=r"line 2: .* which exists.*\{trial_dir\}"):
        read_settings(SweepRequest(task=str(file)))


def test_init_keeps_a_secret_out_of_the_file(project):
    starter = write_starter(
        InitRequest(
            ["python", "train.py", "--hf-token", "hf-654321"], output=Path("a.yaml"), runs=False
        ),
        Observer(),
    )
    assert '"--hf-token", "{secret.HF_TOKEN}"' in starter.path.read_text()
    assert "export HF_TOKEN" in " ".join(starter.notes)


def test_inputs_and_words_are_not_taken_for_outputs(project):
    typed = "uv run --project ../p train.py -o adam --pretrained-ckpt-dir a/ --hold-out val.csv"
    assert not list(fixed_outputs(typed.split(), project))
    (project / "a.yaml").write_text("command: [a, --out, best.pt]\nepochs: 1\ninputs: [best.pt]")
    assert read_settings(SweepRequest(task="a.yaml")).task.command.arguments[2] == "best.pt"


def test_weights_that_are_written_over_come_back_and_no_version_is_lost(project):
    (project / "last.ckpt").write_text("removed")
    with keeping_files(project, print):
        (project / "best.pt").write_text("newer")
        (project / "last.ckpt").unlink()
    assert (project / "best.pt").read_text() == "mine" and not (project / "last.ckpt").exists()
    kept = {it.read_text() for it in project.parent.glob("cache/**/*") if it.is_file()}
    assert kept == {"newer", "removed"}


@pytest.mark.parametrize("is_zipped", [True, False])
def test_weights_are_told_by_their_content(project, is_zipped):
    names = "model.pkl", "net.bin", "final", "model.epoch3", "3.tar"
    for name in names:
        torch.save({"a": 1}, project / name, _use_new_zipfile_serialization=is_zipped)
    (project / "shard.tar").write_text("data")
    with keeping_files(project, print):
        for name in (*names, "shard.tar"):
            (project / name).write_text("newer")
    assert [torch.load(project / name) for name in names] == [{"a": 1}] * len(names)
    assert (project / "shard.tar").read_text() == "newer"


def test_weights_behind_a_link_are_copied_and_left_alone(project):
    (project / "../scratch").mkdir()
    (project / "checkpoints").symlink_to("../scratch")
    (project / "runs").symlink_to(".")
    (project / "checkpoints/a.pt").write_text("mine")
    with trying_out(project, print) as tryout:
        tryout.cut_since = 0
        for name in ("a.pt", "b.pt"):
            (project / "checkpoints" / name).write_text("perhaps another job's")
    assert [it.read_text() for it in project.glob("checkpoints/*")] == 2 * ["perhaps another job's"]
    assert [it.read_text() for it in project.parent.glob("cache/**/*.pt")] == ["mine"]


def test_a_brief_run_that_clears_a_folder_or_redraws_a_plot_is_undone(project):
    (project / "out").mkdir()
    files = [project / name for name in ("out/last.pt", "out/log.csv", "curves.png")]
    for file in files:
        file.write_text("mine")
    notes = []
    with trying_out(project, notes.append):
        shutil.rmtree(project / "out")
        (project / "curves.png").write_text("worthless")
    assert [file.read_text() for file in files] == ["mine", "mine", "mine"]
    assert "Removed, and put back: out/last.pt." in notes


def test_results_that_are_written_over_are_kept_and_a_log_that_grew_is_no_loss(project):
    for name in ("metrics.json", "train.log", "labels.csv"):
        (project / name).write_text(f"my {name}")
    notes = []
    with keeping_files(project, notes.append):
        (project / "metrics.json").write_text("a trial's")
        (project / "train.log").write_text("my train.log, and more")
    assert [it.read_text() for it in project.parent.glob("cache/**/*.*")] == ["my metrics.json"]
    assert "metrics.json" in notes[-1] and "train.log" not in notes[-1]


@pytest.mark.parametrize(
    ("label", "scale", "frames"), [("Acc@1", 100, 8), ("Acc@1", 1, 8), ("PSNR", 100, 32)]
)
def test_the_default_margin_is_one_point_of_a_percentage_too(project, label, scale, frames):
    pattern = f"results: {{patterns: ['{label}: (?P<metric>.+)']}}"
    (project / "sweep.yaml").write_text(FILE + pattern)
    command = read_settings(SweepRequest(task="sweep.yaml")).task.command
    sweep = Simulation("{frames: [8, 32]}", baseline={"frames": 32}, noise_allowance=0.01)
    state = sweep.run(lambda it: Truth(it["frames"], scale * (0.7 + it["frames"] / 8000)))
    state.spec = updated(state.spec, command=command)
    assert default_pick(state).trial.knobs["frames"] == frames


def test_weights_that_another_training_may_have_written_stay(project):
    guarded = (
        "from pathlib import Path; from sweeper.script.kept_files import keeping_files\n"
        "with keeping_files(Path(), print): Path('best.pt').write_text('newer')"
    )
    with subprocess.Popen([sys.executable, "-c", "open(0).read()"], stdin=subprocess.PIPE):
        subprocess.run([sys.executable, "-c", guarded], check=True)
    assert (project / "best.pt").read_text() == "newer"
    assert [it.read_text() for it in project.parent.glob("cache/**/*.pt")] == ["mine"]


def test_an_edit_to_an_imported_module_shows_and_a_comment_does_not(project):
    command = read_settings(SweepRequest(task="sweep.yaml")).task.command
    spec = updated(Scripted().state.spec, command=command)
    before = code_digests(spec)
    (project / "model.py").write_text("SCORE = 0.5  # tuned")
    assert code_digests(spec) == before
    (project / "model.py").write_text("SCORE = 0.7")
    assert code_digests(spec) != before


@pytest.mark.slow
def test_a_whole_sweep(project):
    ran = sweeper(
        "run", "sweep.yaml", "--out", "results/a", "--trials", 2, cwd=project, env=REAL_MLFLOW
    )
    assert (project / "best.pt").read_text() == "mine"
    shown = sweeper("recommend", "--json", cwd=project)
    assert "654321" not in ran.stdout + ran.stderr + shown.stdout
    holders = [
        path
        for path in project.glob("results/**/*")
        if path.is_file() and any(it in path.read_bytes() for it in (b"wandb-123", b"hf-654321"))
    ]
    assert [(it.name, stat.S_IMODE(it.stat().st_mode)) for it in holders] == [("journal.db", 0o600)]

    script = ["sh", "results/a/recommended.sh"]
    assert (
        "is not set" in sweeper("train", "results/a/recommended.yaml", cwd=project, expect=2).stderr
    )
    assert subprocess.run(script, capture_output=True).returncode
    secrets = {"WANDB_API_KEY": "wandb-123456", "HF_TOKEN": "hf-654321"}
    sweeper("train", "results/a/recommended.yaml", "--out", "real", cwd=project, env=secrets)
    assert (project / "best.pt").read_text() == "a trial's"
    assert [it.read_text() for it in project.parent.glob("cache/**/before/*.pt")] == ["mine"]
    assert (project / "real").stat().st_mode & 0o077 == 0
    subprocess.run(script, env=os.environ | secrets, check=True, stdout=sys.stderr)

    (project / "model.py").write_text("SCORE = 0.7")
    refused = sweeper("resume", "--trials", 1, cwd=project, expect=2)
    assert "model.py has changed" in " ".join(refused.stderr.split())


def test_a_named_config_counts_as_code_and_a_file_of_results_does_not(tmp_path):
    for name in ("model.json", "optim.ini", "scores.json"):
        (tmp_path / name).write_text("{}")
    arguments = ("train", "--config", "model.json", "cfg=optim.ini", "--out", "scores.json")
    command = SimpleNamespace(folder=tmp_path, setup=(), arguments=arguments, evaluate=())
    digests = code_digests(SimpleNamespace(command=command))
    assert sorted(digests) == [str(tmp_path / "model.json"), str(tmp_path / "optim.ini")]
