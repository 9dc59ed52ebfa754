import json
import subprocess
import sys

import pytest
import yaml

from tests.support.commands import start, sweeper, sweeper_json

PARSER = """
import argparse, json, os, pathlib
parser = argparse.ArgumentParser()
parser.add_argument("-e", "--epochs", type=int, default=3)
parser.add_argument("--lr", type=float, default=0.5)
parser.add_argument("--img-size", type=int, default=16)
parser.add_argument("--out-dir")
parser.add_argument("--warmup-epochs", type=int, default=1)
args = parser.parse_args()
scores = [1 - (1 - args.lr) ** epoch for epoch in range(1, args.epochs + 1)]
"""
PRINTS = 'for e, it in enumerate(scores): print(f"epoch {e} train acc 99.0 val acc {100 * it}")'
WRITES = """
json.dump({"train_acc": scores, "val_acc": scores}, open(f"logs/{os.getpid()}.json", "w"), indent=1)
assert open("labels.txt").read() == open("../data/a.txt").read() == "mine"
"""
TRAINS = """
import torch
weight = torch.zeros(1, requires_grad=True)
train, val = (torch.utils.data.DataLoader(range(n), shuffle=n > 9) for n in (10**5, 9))
for epoch in range(args.epochs):
    for batch in train:
        weight.sum().backward()
    print(f"{len(train)} steps, accuracy {len([*val]) / 10 + epoch / 10}")
    for name in ("best.pt", "last.pt", "scores.csv"):
        open(name, "w").write("worthless")
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder := tmp_path / "project").mkdir()
    return folder


def command(project, body):
    (project / "train.py").write_text(PARSER + body)
    return "--", sys.executable, "train.py"


def init(project, body, *flags):
    done = sweeper("init", "--json", *flags, *command(project, body), cwd=project)
    return json.loads(done.stdout), yaml.safe_load((project / "sweep.yaml").read_text())


def test_the_score_is_shown_with_its_line_and_the_users_length_is_the_target(project):
    found, file = init(project, PRINTS)
    assert (found["score"]["value"], found["score"]["line"][-12:]) == (0.75, "val acc 75.0")
    assert (file["target_epochs"], "epochs" in file, file["baseline"]) == (3, False, {"lr": 0.5})


@pytest.mark.slow
@pytest.mark.parametrize("body", [PRINTS, WRITES], ids=["printed", "written to a fixed path"])
def test_run_writes_a_new_file_for_a_command_and_gets_its_own_scores(project, body):
    (project / "sweep.yaml").write_text("mine")
    (project / "labels.txt").write_text("mine")
    (project / "../data").mkdir()
    (project / "../data/a.txt").write_text("mine")
    (project / "logs").mkdir()
    (project / "logs/0.json").write_text('{"val_acc": [0.1, 0.1, 0.1, 0.1]}')
    flags = "--json", "--trials", "1", "--fresh-seeds", "0"
    done = sweeper("run", *flags, *command(project, body), cwd=project)
    assert json.loads(done.stdout)["metric"] == 0.875
    assert (project / "sweep.yaml").read_text() == "mine" and (project / "sweep-2.yaml").exists()
    (script,) = project.glob("results/*/recommended.sh")
    assert " --epochs=3 --warmup-epochs=1 " in script.read_text()
    subprocess.run([script], check=True, capture_output=True)
    assert [path.name for path in project.glob("logs/*")] == ["0.json"]


@pytest.mark.slow
def test_long_epochs_are_cut_and_the_users_folder_is_left_as_it_was(project):
    for name in ("best.pt", "scores.csv"):
        (project / name).write_text("mine")
    found, _ = init(project, TRAINS)
    assert found["score"]["line"] == "3 steps, accuracy 0.4"
    left = {it.name: it.read_text() for it in project.iterdir() if it.suffix in (".pt", ".csv")}
    assert left == {"best.pt": "mine", "scores.csv": "mine"}


def test_a_size_that_the_model_refuses_is_no_knob(project):
    typed = *command(project, f"assert args.img_size == 224\n{PRINTS}"), "--img-size", "224"
    assert "as it failed with a smaller one" in sweeper("init", *typed, cwd=project).stdout
    assert list(yaml.safe_load((project / "sweep.yaml").read_text())["knobs"]) == ["lr"]


def test_a_script_that_wants_a_new_folder_gets_one(project):
    typed = *command(project, f"os.mkdir(args.out_dir)\n{PRINTS}"), "--out-dir", "runs/1"
    sweeper("init", *typed, cwd=project)
    assert "{trial_dir}/output" in yaml.safe_load((project / "sweep.yaml").read_text())["command"]


def test_a_word_that_turns_out_to_name_a_folder_becomes_the_trials(project):
    typed = (*command(project, f"import sys; os.makedirs(sys.argv[2], exist_ok=True)\n{PRINTS}"),)
    (project / "train.py").write_text(
        (project / "train.py").read_text().replace("--out-dir", "--out")
    )
    sweeper("init", *typed, "--out", "first", cwd=project)
    assert "{trial_dir}" in yaml.safe_load((project / "sweep.yaml").read_text())["command"]


@pytest.mark.parametrize("verb", ["init", "run"])
@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("print('OSError: no data here' + 20 * '\\nsummary'); exit(1)", "no data here"),
        ("print('train accuracy 0.9')", "train_accuracy = 0.9, but it is of the training data"),
    ],
)
def test_a_failure_or_a_doubt_writes_no_file(project, verb, body, said):
    done = sweeper(verb, *command(project, body), cwd=project, expect=1)
    assert said in done.stdout + done.stderr
    assert not (project / "sweep.yaml").exists()


HYDRA = """# A stand-in for @hydra.main, with its config as a run saves it.
import pathlib, sys
given = dict(word.split("=") for word in sys.argv[1:])
(folder := pathlib.Path(given["hydra.run.dir"], ".hydra")).mkdir()
(folder / "config.yaml").write_text("{data: {batch_size: 24}, max_epochs: 30, seed: null}")
for epoch in range(int(given.get("max_epochs", 30))):
    print(f"epoch {epoch} val_acc {epoch / 100}")
"""


def test_a_configs_values_are_the_baseline_and_the_added_arguments_are_tried(project):
    typed = "--", sys.executable, "train.py"
    (project / "train.py").write_text(HYDRA + "assert 'seed' not in given, 'no such key'")
    done = start("init", *typed, cwd=project)
    assert "no such key" in done.communicate()[1] and done.returncode == 1
    (project / "train.py").write_text(HYDRA)
    sweeper("init", *typed, cwd=project)
    file = yaml.safe_load((project / "sweep.yaml").read_text())
    assert (file["baseline"], file["target_epochs"]) == ({"batch_size": 24}, 30)
    assert "data.batch_size={batch_size}" in file["command"]


def test_a_doubtful_score_can_be_asked_for(project):
    found, file = init(project, "print('train loss 0.9')", "--metric", "train_loss")
    assert (found["score"]["doubt"], file["goal"]) == ("it is of the training data", "minimize")


def test_a_log_stands_in_for_the_run_and_each_figure_has_its_line(project):
    lines = [f"Epoch {it} took {it}0.5s\nval accuracy: 7{it}.5%\n" for it in (1, 2)]
    (project / "old.log").write_text("".join(lines))
    found, file = init(project, "raise SystemExit(1)", "--from-log", "old.log")
    keys = "epoch", "score", "line_number", "epoch_time_s", "time_line_number"
    rows = [tuple(epoch[key] for key in keys) for epoch in found["epochs"]]
    assert rows == [(1, 0.715, 2, 10.5, 1), (2, 0.725, 4, 20.5, 3)]
    assert file["metric"] == "val_accuracy"
    alone = sweeper_json("init", "--from-log", "old.log", cwd=project)
    assert (alone["epochs"], alone["output"]) == (found["epochs"], None)


@pytest.mark.parametrize("exit_code", [0, 1])
def test_no_secret_is_shown_with_a_line_of_the_commands(project, monkeypatch, exit_code):
    monkeypatch.setenv("HF_TOKEN", "inherited")
    body = f"print(os.environ['HF_TOKEN'], args.token, 'val acc 0.5'); exit({exit_code})"
    typed = command(project, body)
    script = project / "train.py"
    script.write_text(script.read_text().replace("--out-dir", "--token"))
    done = start("init", *typed, "--token", "typed-one", cwd=project)
    shown = "".join(done.communicate())
    assert done.returncode == exit_code and "*** *** val acc 0.5" in shown
    assert "inherited" not in shown and "typed-one" not in shown


def test_a_table_with_blank_rows_keeps_its_line_numbers_and_its_programs_score(project):
    rows = [
        "epoch,metrics/mAP50(B),metrics/mAP50-95(B),lr/pg0",
        "1,0.4,0.2,0",
        ",,,",
        "2,0.5,0.3,0",
    ]
    (project / "results.CSV").write_text("\n".join(rows) + "\n \n\n")
    found = sweeper_json("init", "--from-log", "results.CSV", cwd=project)
    assert [(it["score"], it["line_number"]) for it in found["epochs"]] == [(0.2, 2), (0.3, 4)]


def test_a_score_of_0_and_an_ignored_learning_rate_are_remarked_on(project):
    heading = "epoch,metrics/mAP50(B),metrics/mAP50-95(B),lr/pg0"
    (project / "results.csv").write_text(f"{heading}\n1,0.1,0,0\n")
    done = sweeper(
        "init", "--json", "--from-log", "results.csv", "--", "yolo", "train", cwd=project
    )
    found = json.loads(done.stdout)
    assert "lr0 is no knob, as it has no effect with optimizer=auto." in found["notes"]
    assert any("confirms nothing" in note for note in found["notes"])
    assert [it["name"] for it in found["other_scores"]] == ["map50_b"]
