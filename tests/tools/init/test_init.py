from pathlib import Path

import pytest
import yaml
from PIL import Image

from sweeper import BadInputError
from sweeper.config.options import SweepRequest
from sweeper.config.placeholders import fill
from sweeper.tools.init.run import InitRequest, write_starter
from sweeper.training.loop import Trainer
from sweeper.training.registry import task_names
from sweeper.workload.data import read_data
from sweeper.workload.loop_runner import LoopRunner
from sweeper.workload.observer import Observer
from sweeper.workload.read_settings import read_settings
from sweeper.workload.space import baseline_of
from tests.support.commands import SUPPORT, sweeper_json


def start(words, data, output):
    return write_starter(InitRequest(words, data, output, runs=False), Observer())


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("task", [*task_names(), f"{SUPPORT}/dataset_tasks.py:ByLoss"])
def test_a_tasks_sweep_file_asks_for_what_the_task_would_do(task, tmp_path):
    (data := Path("my #1: data")).mkdir()
    starter = start([task], data, Path("sweeps/one.yaml"))
    written, usual = (read_settings(SweepRequest(task=it)) for it in (str(starter.path), task))
    assert (written.domains, written.baseline) == (usual.default_domains, usual.default_baseline)
    assert (written.epochs, written.data.resolve()) == (usual.epochs, tmp_path / data)


def test_the_task_file_learns_as_it_is_and_reads_class_folders(tmp_path):
    assert sweeper_json("init", cwd=tmp_path)["run"] == "sweeper run my_task.py:MyTask --budget 2m"
    settings = read_settings(SweepRequest(task="my_task.py:MyTask"))
    data = read_data(settings.task, settings.data, 0, lambda *_: None)
    knobs = baseline_of(settings, LoopRunner(settings.task, data)) | {"width": 8}
    trainer = Trainer(settings.task, data, knobs, epochs=3, seed=0)
    assert [trainer.run_epoch(it) for it in (1, 2, 3)][-1].metric > 0.8
    for number in range(30):
        (folder := tmp_path / "pictures" / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 7)).save(folder / f"{number}.png")
    data = read_data(settings.task, tmp_path / "pictures", 0, lambda *_: None)
    assert (len(data.train), len(data.val), len(data.classes)) == (24, 6, 3)


def test_a_commands_familiar_settings_become_knobs():
    typed = "python t.py --batch-size 32 optim.lr=3e-4 --epochs=5 --workers 6 --depth 50 --seed x"
    written = yaml.safe_load(start(typed.split(), None, None).path.read_text())
    assert " ".join(written["command"]) == (
        "python t.py --batch-size {batch_size} optim.lr={lr} --epochs={epochs} "
        "--workers {workers} --depth 50 --seed x"
    )
    assert (written["target_epochs"], written["speed_knobs"]) == (5, ["workers"])
    assert written["baseline"] == {"batch_size": 32, "lr": "3e-4", "workers": 6}
    assert written["knobs"]["batch_size"] == [16, 32, 64]
    assert [float(written["knobs"]["lr"][it]) for it in ("low", "high")] == [3e-5, 3e-3]


@pytest.mark.parametrize("knob", [[], ["--bs", "8"]])
def test_a_commands_baseline_is_the_command_as_typed(knob, tmp_path):
    Path("pictures").mkdir()
    typed = [
        "python",
        "t.py",
        "--in=pictures",
        "{a}_${b}_{{c}}",
        "a; 'b' #c",
        "null",
        "",
        "é",
        *knob,
    ]
    starter = start(typed, Path("pictures"), Path("sweeps/one.yaml"))
    settings = read_settings(SweepRequest(task=str(starter.path)))
    command, values = settings.task.command, settings.baseline | {"data_dir": "pictures"}
    assert [fill(it, values) for it in command.arguments] == typed
    assert (command.folder.resolve(), settings.data.resolve()) == (tmp_path, tmp_path / "pictures")


def test_nothing_is_overwritten_even_through_a_link():
    Path("sweep.yaml").write_text("mine")
    Path("my_task.py").symlink_to("elsewhere.py")
    for words in (["segmentation"], []):
        with pytest.raises(BadInputError, match="is left alone"):
            start(words, None, None)
    assert Path("sweep.yaml").read_text() == "mine" and not Path("elsewhere.py").exists()


@pytest.mark.parametrize(
    ("words", "output", "complaint"),
    [
        (["segmentaton"], None, "Did you mean 'segmentation'"),
        (["segmentation", "pictures"], None, "Data goes in --data"),
        ([], "sweep.yaml", "name a task"),
    ],
)
def test_a_muddled_request_writes_nothing(words, output, complaint, tmp_path):
    with pytest.raises(BadInputError, match=complaint):
        start(words, None, output and Path(output))
    assert list(tmp_path.iterdir()) == []
