import shlex
from pathlib import Path

import pytest
import yaml

from sweeper.config.placeholders import as_template, fill, names_in
from sweeper.script.programs.typed import read_command
from sweeper.tools.init import template as templates
from sweeper.tools.init.template import isolated, template_of

SCRIPT = """
parser.add_argument("--epochs", default=90)
parser.add_argument("--warmup-epochs", default=5)
parser.add_argument("--lr-step-size", default=30)
parser.add_argument("--milestones", nargs="+", default=[30, 60])
parser.add_argument("--output-dir", default=".")
parser.add_argument("--amp", action="store_true")
"""


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(templates, "installed_gpus", list)
    Path("train.py").write_text(SCRIPT)


def template_for(typed):
    return template_of(isolated(read_command(shlex.split(typed), Path()), "{trial_dir}")[0])


def line(template, **values):
    return " ".join(fill(it, {"trial_dir": "T"} | values) for it in template.words)


def test_the_schedule_follows_a_trials_length_and_is_the_users_at_theirs():
    template = template_for("python train.py")
    form = "python train.py --output-dir=T --epochs={} --warmup-epochs={} --lr-step-size={} "
    assert template.epochs == 90
    assert line(template, epochs=90) == form.format(90, 5, 30) + "--milestones 30 60"
    assert line(template, epochs=2) == form.format(2, 0, 1) + "--milestones 1 2"


def test_validations_size_follows_the_trainings():
    template = template_for("./t --train-crop-size 224 --val-crop-size 224 --val-resize-size 256")
    assert template.domains == {"image_size": "[128, 160, 224]"}
    assert line(template, image_size=128).split()[2::2] == ["128", "128", "147"]


@pytest.mark.parametrize(
    ("typed", "own", "values"),
    [
        ("python train.py", "", ["", "--amp"]),
        ("python train.py --amp", "--amp", ["", "--amp"]),
        ("./t --no-amp", "--no-amp", ["", "--no-amp"]),
        ("./t --fp16 false", "false", ["false", "true"]),
        ("yolo train", "True", ["False", "True"]),
        ("./t trainer.precision=bf16-mixed", "bf16-mixed", ["32", "bf16-mixed"]),
    ],
)
def test_amp_is_a_knob_only_on_a_gpu(typed, own, values, monkeypatch):
    assert "amp" not in template_for(typed).domains
    monkeypatch.setattr(templates, "installed_gpus", lambda: ["a GPU"])
    template = template_for(typed)
    assert (template.baseline["amp"], yaml.safe_load(template.domains["amp"])) == (own, values)
    assert "amp" not in template_for(f"{typed} device=cpu").domains


def test_a_launcher_gets_its_trials_gpus_and_a_port():
    template = template_for("env CUDA_VISIBLE_DEVICES=2,3 torchrun --nproc_per_node 2 t.py")
    assert " ".join(template.words) == (
        "env torchrun --nproc_per_node {gpus_per_trial} --master_port={port} t.py"
    )
    assert template.baseline == {"gpus_per_trial": "2"}


def test_what_would_spoil_trials_is_left_out_or_changed():
    Path("t.py").write_text("HfArgumentParser((Mine, TrainingArguments))")
    words = template_for("python t.py --push_to_hub --eval_strategy steps").words
    assert words[:5] == ["python", "t.py", "--eval_strategy", "epoch", "--output_dir={trial_dir}"]
    words = template_for("yolo train device=1 time=5 project=mine").words
    assert words[:3] == ["yolo", "train", "project={trial_dir}"]


def test_a_placeholder_can_be_in_proportion_to_a_value():
    text = "{floor(epochs*5/10)} {ceil(epochs*5/10)} {epochs*3.0/12} {ceil(epochs*7/3)}"
    assert fill(text, {"epochs": 3}) == "1 2 0.75 7"
    assert set(names_in(text)) == {"epochs"}
    assert fill(as_template(text), {}) == text


def test_a_gpus_number_becomes_the_trials_own_and_several_are_asked_for(monkeypatch):
    monkeypatch.setattr(templates, "installed_gpus", lambda: ["a GPU"])
    assert template_for("./t --device cuda:3").words == ["./t", "--device", "cuda:0"]
    for typed in ("./t trainer.devices=2", "yolo train device=0,1"):
        assert template_for(typed).baseline["gpus_per_trial"] == "2"


def test_a_trial_validates_in_its_last_epoch():
    assert template_for("./t --epochs 50 --eval-freq 10").words[-1] == "1"
    assert template_for("./t --epochs 50 --eval-freq 500").words[-1] == "500"  # steps
