import subprocess
import sys

import pytest

from tests.support.commands import sweeper

RUN = ("run", "action_recognition")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("run", "action_recogniton"), "Did you mean 'action_recognition'?"),
        ((*RUN, "--set", "rgb_seq_len=8"), "Did you mean 'rgb_seq_length'?"),
        ((*RUN, "--budget", "4"), "--budget: '4' has no unit"),
        ((*RUN, "--budget", "soon"), "is not a duration"),
        ((*RUN, "--max-ram", "28"), "--max-ram: '28' has no unit"),
        ((*RUN, "--set", "lr={low: 1e-2, high: 1e-4}"), "the range for lr is empty"),
        ((*RUN, "--data", "nowhere"), "nowhere does not exist"),
        ((*RUN, "--data", "empty"), "the data folder empty is empty"),
        ((*RUN, "--data", "\x1b[2Jgone"), "\\x1b[2Jgone does not exist"),
        ((*RUN, "--space", "nowhere.yaml"), "cannot read nowhere.yaml"),
        ((*RUN, "--out", "full"), "full is not empty"),
        ((*RUN, "--out", "x" * 200 + "/" + "y" * 200 + "/" + "z" * 200), "shorter --out"),
        ((*RUN, "--gpus", "1"), "no NVIDIA GPU is visible"),
        ((*RUN, "--tracking-uri", "me:secret@host"), "'host', from --tracking-uri, is not one"),
        ((*RUN, "--sampler", "tep"), "Did you mean 'tpe'?"),
        ((*RUN, "--data-fraction", "20"), "at most 1 (100%), not 20"),
        (("inspect", "empty"), "pass the folder as --data"),
        (("init", "python", "t.py", "--lr", "1"), ": sweeper init -- python t.py --lr 1"),
        (("diagnose", "--budget=9s", "sh", "-c", "true"), "diagnose --budget=9s -- sh -c true"),
        (("show",), "there is no sweep here"),
        (("resume", "empty"), "holds no sweep"),
        (("recommend", "--trial", "1", "--within", "0.1"), "Leave out the other limits"),
        (("train", "full/notes.txt"), "has no `task`"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_and_changes_nothing(tmp_path, arguments, complaint):
    for name in ("empty", "full"):
        (tmp_path / name).mkdir()
    (tmp_path / "full/notes.txt").touch()
    done = sweeper(*arguments, "--json", cwd=tmp_path, expect=2)
    assert complaint in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["empty", "full", "notes.txt"]


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("sweeper.cli.app", "pydantic numpy rich torch ray optuna mlflow"),
        ("sweeper.cli.views.sweep, sweeper.cli.progress", "torch ray optuna mlflow matplotlib"),
        (
            "sweeper.tools.train.run, sweeper.tools.diagnose.run, sweeper.worker.child",
            "ray optuna mlflow",
        ),
        ("sweeper.sweep.run, sweeper_tasks.action_recognition", "torch ray optuna mlflow"),
    ],
)
def test_commands_import_only_what_they_need(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert set(loaded.stdout.split()) & set(heavy.split()) == set()
