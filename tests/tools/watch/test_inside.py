"""Seeing inside real PyTorch scripts: their slow lines, their floor, and what a replay leaves."""

import json
import os
import shlex
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest
from PIL import Image

from sweeper.tools.watch import floor
from sweeper.tools.watch.inside import Inside, LoaderView, _source_line
from sweeper.tools.watch.pace import Pace
from sweeper.tools.watch.program import Launch
from sweeper.tools.watch.running import running
from tests.support.commands import SUPPORT, assert_nothing_left, sweeper

PLANTED = [sys.executable, str(SUPPORT / "planted_training.py")]
SAVING = [sys.executable, str(SUPPORT / "saving_training.py")]
TEN_STEPS = Inside(LoaderView(Pace(1, 0, 0, 10, 80, 10, 1, False), 0, (), (), ()), None, False)
FOLDER_TRAINING = """
import sys, torch
from torchvision import datasets, transforms

size = int(sys.argv[sys.argv.index("--img-size") + 1])
resize = transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])
model = torch.nn.Linear(3, 2)
loader = torch.utils.data.DataLoader(datasets.ImageFolder("photos/train", resize), batch_size=2)
for epoch in range(3):
    for pictures, labels in loader:
        torch.nn.functional.cross_entropy(model(pictures.mean((2, 3))), labels).backward()
for name in ("last.ckpt", "scores.csv", f"{size}.pt"):
    open(name, "w").write(str(size))
"""


@contextmanager
def started(arguments, folder):
    with running(Launch(arguments, os.environ, folder, ())) as run:
        yield run


def replayed(run):
    return floor.measure(run, TEN_STEPS, time.monotonic() + 300, threading.Event(), is_new=True)


def files_in(folder):
    return {it.name: it.is_file() and it.read_bytes() for it in folder.rglob("*")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slow", "in_validation", "options"),
    [
        ("python", "gil", ["--workers", "0"]),
        ("sleep", "c", ["--workers", "2"]),
        ("sleep", "python", ["--workers", "1", "--start-method", "spawn"]),
    ],
)
def test_the_planted_line_is_named_in_training_and_in_validation(
    tmp_path, slow, in_validation, options
):
    planted = ["--slow", slow, "--slow-validation", in_validation, "--samples", "48"]
    with started([*PLANTED, *planted, *options, "--epochs", "3"], tmp_path) as run:
        assert run.process.wait() == 0
        run.reader.read()
        inside = run.reader.inside()
    assert inside.training.workers == int(options[1])
    assert inside.training.lines[0].source.count(f"# planted: {slow}")
    assert inside.validation.lines[0].source.count(f"# planted: {in_validation}")
    assert (inside.training.pace.steps, inside.training.input_size) == (6, (16, 16))


def test_where_the_hook_cannot_attach_the_reason_is_given(tmp_path):
    for options, reason in (("-Ic", "reads PYTHONPATH"), ("-c", "did not import torch")):
        with started([sys.executable, options, ""], tmp_path) as run:
            run.process.wait()
            run.reader.read()
        assert run.reader.inside() is None
        assert reason in run.reader.obstacle


@pytest.mark.slow
def test_an_iterable_data_set_is_watched_from_outside_and_gets_no_replay(tmp_path):
    (tmp_path / "train.py").write_text("""
import torch
class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(torch.arange(100.0))
weight = torch.ones(1, requires_grad=True)
for epoch in range(3):
    for batch in torch.utils.data.DataLoader(Stream()):
        (weight * batch).sum().backward()
assert weight.grad == 3 * 4950
""")
    with started([sys.executable, "train.py"], tmp_path) as run:
        floor._ask(run.folder, 1)
        assert run.process.wait() == 0
        run.reader.read()
    assert (run.reader.inside(), run.reader.pace()) == (None, None)
    assert run.reader.obstacle == "its data set is an iterable one"


def test_a_slow_line_is_shown_without_its_secret(tmp_path):
    lines = ['get(url, token="abcdef123")', "get(url, token=self.token)"]
    (path := tmp_path / "data.py").write_text("\n".join(lines))
    assert [_source_line(str(path), it) for it in (1, 2)] == ['get(url, token="***")', lines[1]]


@pytest.mark.slow
def test_a_replay_leaves_no_weights_however_the_script_saves(tmp_path):
    for folder in (tmp_path / "control", tmp_path / "replay"):
        (folder / "removed").mkdir(parents=True)
        for name in ("opened.pt", "updated.pt", "overwritten.pt", "renamed.pt", "removed/old.pt"):
            (folder / name).write_text("real")
    before = files_in(folder)

    subprocess.run([*SAVING, "repeats"], cwd=tmp_path / "control", check=True)
    saved = files_in(tmp_path / "control")
    assert {f"{it}-bound" for it in ("step", "signal", "atexit", "finally")} <= saved.keys()
    assert {f"step-{it}" for it in ("torch", "safetensors", "thread", "child")} <= saved.keys()
    assert not saved.items() & before.items()

    with started(["sh", "-c", f"{shlex.join(SAVING)}; touch exported"], folder) as run:
        assert replayed(run) > 0  # so each of its batches was a fresh copy, too
    assert files_in(folder) == before


@pytest.mark.slow
def test_ranks_replay_together_and_a_missing_one_forbids_it(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text("""
import os, torch
torch.distributed.init_process_group("gloo", "file://" + os.path.abspath("meet"), world_size=2,
                                     rank=int(not os.environ["IS_FIRST"]))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
while True:
    for batch in torch.utils.data.DataLoader(torch.rand(1000, 1)):
        model(batch).sum().backward()
""")
    monkeypatch.setattr(floor, "_REPLAY_S", 0.1)
    script = f"IS_FIRST=1 {sys.executable} train.py & IS_FIRST= {sys.executable} train.py"
    with started(["sh", "-c", script], tmp_path) as run:
        assert replayed(run) > 0
        assert len(list(run.folder.glob("trainer-*"))) == 2

    stop = threading.Event()
    with started(["env", "WORLD_SIZE=2", *PLANTED], tmp_path) as run:
        statuses = floor._statuses

        def stop_once_one_is_ready(folder):
            if found := statuses(folder):
                stop.set()
            return found

        monkeypatch.setattr(floor, "_statuses", stop_once_one_is_ready)
        with pytest.raises(floor.NoFloorError, match="not all of its ranks"):
            floor.measure(run, TEN_STEPS, time.monotonic() + 300, stop, is_new=True)
        assert not (run.folder / "go").exists()


@pytest.mark.slow
def test_large_files_get_a_floor_a_timed_change_and_a_prepare_command_that_runs(tmp_path):
    for at in range(16):
        path = tmp_path / "photos" / ("val" if at < 4 else "train") / "ab"[at % 2] / f"{at}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.effect_noise((1600, 1200), 10 + at).convert("RGB").save(path)
    (tmp_path / "train.py").write_text(FOLDER_TRAINING)
    command = [sys.executable, "train.py", "--img-size", "48"]
    options = ["--json", "--budget", "10m", "--try", "img_size=40"]
    found = json.loads(sweeper("diagnose", *options, "--", *command, cwd=tmp_path).stdout)

    assert found["bottleneck"] == "loader"
    assert {"no_workers", "slow_line", "large_source"} <= {it["kind"] for it in found["causes"]}
    assert 0 < found["floor_epoch_time_s"] < found["epoch_time_s"]
    lines = found["train"]["slow_lines"]
    calls = {(line["function"], it.split()[-1]) for line in lines for it in line["calls"]}
    assert {("pil_loader", "ImageFile.load"), ("Resize.forward", "Image.resize")} <= calls
    assert [it["arguments"] for it in found["remedies"] + found["no_help"]] == ["--img-size 40"]
    saved = {it.name: it.read_text() for it in tmp_path.glob("*.*") if it.suffix != ".py"}
    assert saved == dict.fromkeys(("last.ckpt", "scores.csv", "48.pt"), "48")  # of the whole run
    assert (found["source"]["size"], found["source"]["input_size"]) == ([1600, 1200], [48, 48])
    sweeper(*shlex.split(found["source"]["prepare"])[1:], cwd=tmp_path)
    assert Image.open(tmp_path / "photos-55/val/a/0.jpg").height == 55
    assert_nothing_left()
