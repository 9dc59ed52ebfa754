import shlex

import pytest

from sweeper.script.programs.typed import ROLES, read_command

PARSER = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-b", "--backbone", default=50)
parser.add_argument("-n", "--batch-size", type=int, default=64)
parser.add_argument("--test-batch-size", type=int, default=1000)
parser.add_argument("--epochs", type=int, default=14)
parser.add_argument("--amp", action="store_true")
parser.add_argument("--config")
"""


def found(typed, folder):
    command = read_command(shlex.split(typed), folder)
    return {role: it.value for role in ROLES if (it := command.find(role))}


def changed(typed, folder, **values):
    command = read_command(shlex.split(typed), folder)
    return " ".join(command.with_values({command.find(r).name: it for r, it in values.items()}))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("./t -b 8 -j4 --img-size=96", {"batch_size": "8", "workers": "4", "image_size": "96"}),
        ("./t --per_device_eval_batch_size 9 --per_device_train_batch_size 8", {"batch_size": "8"}),
        ("python t.py --num_train_epochs 3.0 --warmup-epochs 1", {"epochs": "3.0"}),
        ("python t.py data.val.batch_size=9 +data.batchSize=8", {"batch_size": "8"}),
        ("python t.py --input-size 3 64 64", {"image_size": "64"}),
        ("python t.py --input-size 3 64 48 --bs -1 --lr 0 --seed x", {}),
        ("python t.py --lr 0.1 --lr 1e-3", {"lr": "1e-3"}),
        ("python t.py SOLVER.BASE_LR 0.01", {"lr": "0.01"}),
        ("uv run -j 9 python -m a.b -j 2", {"workers": "2"}),
        ("python -m torch.distributed.run --workers 9 t.py --seed 1", {"seed": "1"}),
        ("accelerate launch --config_file a.yaml --fp16 t.py --bs 8", {"batch_size": "8"}),
    ],
)  # fmt: skip
def test_the_settings_that_a_command_names_are_found(typed, expected, tmp_path):
    assert found(typed, tmp_path) == expected


@pytest.mark.parametrize("script", [PARSER, "from options import parser"])
def test_a_scripts_own_options_give_their_meanings_and_defaults(script, tmp_path):
    (tmp_path / "t.py").write_text(script)
    (tmp_path / "options.py").write_text(PARSER)
    usual = {"batch_size": "64", "epochs": "14", "amp": "false"}
    assert found("python t.py -b 18", tmp_path) == usual
    assert found("torchrun -m t -n8 --epo 2", tmp_path) == usual | {
        "batch_size": "8",
        "epochs": "2",
    }
    assert changed("python t.py -n8", tmp_path, batch_size="4", epochs="1", amp="true") == (
        "python t.py -n4 --epochs=1 --amp"
    )
    assert changed("python t.py --amp data", tmp_path, amp="false") == "python t.py data"


def test_what_a_config_file_may_set_has_no_default_until_a_run_has_saved_it(tmp_path):
    (tmp_path / "t.py").write_text(PARSER)
    assert found("python t.py --config mine.yaml -n 8", tmp_path) == {"batch_size": "8"}
    command = read_command(["python", "t.py", "--config", "mine.yaml", "-n", "8"], tmp_path)
    command = command.knowing({"batch_size": 1, "epochs": 30})
    assert [command.find(it).value for it in ("batch_size", "epochs")] == ["8", "30"]


def test_a_known_program_has_the_settings_that_take_effect(tmp_path):
    usual = found("uv run yolo train imgsz=320", tmp_path)
    assert (usual["batch_size"], usual["image_size"], "lr" in usual) == ("16", "320", False)
    assert found("yolo train optimizer=SGD", tmp_path)["lr"] == "0.01"
    assert found("yolo train cfg=mine.yaml", tmp_path) == {}
    assert changed("yolo train", tmp_path, workers="2") == "yolo train workers=2"


def test_settings_are_added_where_the_program_takes_them(tmp_path):
    (tmp_path / "t.py").write_text("import mmengine  # --cfg-options --work-dir")
    saved = {"train_dataloader": {"batch_size": 8}, "val_dataloader": {"batch_size": 9}}
    for typed, rest in (([], ""), (["--cfg-options", "a=1", "--amp"], " a=1 --amp")):
        command = read_command(["python", "t.py", "c.py", *typed], tmp_path).knowing(saved)
        assert " ".join(command.with_values({command.find("batch_size").name: "4"})) == (
            f"python t.py c.py --cfg-options train_dataloader.batch_size=4{rest}"
        )
