import json
import linecache
import os
import pkgutil
import signal
import sqlite3
import subprocess
import sys
import textwrap
import threading
from contextlib import closing
from pathlib import Path

import pytest

import sweeper
from sweeper.api.sent_task import reference_to
from sweeper.state import events
from tests.support import commands, stand_ins, warm
from tests.support.dataset_tasks import ByLoss

TESTS = Path(__file__).parents[1]
CELL = """
import torch, sweeper
from torch import nn
inputs = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
rows = torch.utils.data.TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))

class Line(sweeper.DatasetTask):
    space = {"lr": [1e-6, 0.2]}
    baseline = {"lr": 1e-6}
    epochs = 2
    loss = nn.MSELoss()
    def datasets(self, data, knobs):
        return torch.utils.data.random_split(rows, [150, 50])
    def model(self, knobs):
        return nn.Linear(3, 1)
"""


def defined_in_a_cell(text, monkeypatch):
    """As IPython does it: in `__main__`, with lines that only `linecache` has."""
    monkeypatch.setitem(linecache.cache, "cell-1", (0, None, text.splitlines(True), "cell-1"))
    exec(compile(text, "cell-1", "exec"), names := {"__name__": "__main__"})
    return names["Line"]


def process_state():
    handlers = [signal.getsignal(it) for it in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    return handlers, dict(os.environ), sys.stdout, os.fstat(1).st_ino, Path.cwd()


def test_importing_needs_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); import sweeper; "
        "print({it.split('.')[0] for it in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'sweeper'}\n"


def test_no_public_name_is_that_of_a_subpackage():
    assert not {it.name for it in pkgutil.iter_modules(sweeper.__path__)} & set(sweeper.__all__)
    assert [getattr(sweeper, it).__name__ for it in sweeper.__all__] == sweeper.__all__
    assert not hasattr(sweeper, "rnu")


def test_a_stored_sweep_loads_as_the_command_shows_it(tmp_path):
    (folder := tmp_path / "sweep").mkdir()
    with closing(sqlite3.connect(folder / "journal.db")) as database:
        database.executescript((TESTS / "store" / "format_1" / "journal.sql").read_text())
    shown, results = commands.sweeper_json("show", folder, cwd=tmp_path), sweeper.load(folder)
    assert json.loads(json.dumps([it.facts for it in results.trials])) == shown["trials"]
    assert [it.number for it in results.front] == shown["front"]
    assert results.pick.number == shown["recommended"]
    frame = results.dataframe()
    assert frame.index[frame.pick].tolist() == [results.pick.number]
    assert frame.batch_size.tolist() == [it.knobs["batch_size"] for it in results.trials]


@pytest.mark.parametrize(
    ("task", "arguments", "complaint"),
    [
        (commands.TOY, {"knobs": {"batch_size": range(0, 9, 8)}}, "at least 1, not 0"),
        (commands.TOY, {"epochs": 0}, "--epochs"),
        (Path("absent.yaml"), {"budget": 90}, "cannot read absent.yaml"),
        (commands.TOY, {"knobs": {"lr": None}}, r"knobs\['lr'\]: None is not"),
        (ByLoss(), {}, "pass the class"),
        (dict, {}, "not a subclass"),
    ],
)
def test_bad_input_is_raised(task, arguments, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sweeper.BadInputError, match=complaint):
        sweeper.run(task, **arguments)
    assert list(tmp_path.iterdir()) == []


def test_a_class_that_cannot_be_sent_is_refused(tmp_path):
    with pytest.raises(sweeper.BadInputError, match=r"cannot be sent .*lock"):
        reference_to(type("Mine", (ByLoss,), {"lock": threading.Lock()}), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "step", "line"),
    [
        ("def model(self, knobs):", "building the model", "return knobs['depth']"),
        ("def loss(self, outputs, targets):", "a training step", "return outputs @ targets"),
        ("def metric(self, outputs, targets):", "a validation step", "return outputs.logits"),
    ],
)
def test_a_fault_shows_the_cells_line_before_any_sweep(method, step, line, tmp_path, monkeypatch):
    task = defined_in_a_cell(f"{CELL}    {method}\n        {line}\n", monkeypatch)
    with pytest.raises(sweeper.BadInputError, match=f"{step} failed") as caught:
        sweeper.run(task, out=tmp_path / "sweep")
    assert line in str(caught.value)
    assert all("cell-1" in it for it in str(caught.value).splitlines() if 'File "' in it)
    assert not (tmp_path / "sweep").exists()
    commands.assert_nothing_left()


@pytest.mark.slow
def test_a_cells_task_is_swept_and_its_pick_trains_later(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(stand_ins.REAL, "ray mlflow")
    task, before = defined_in_a_cell(CELL, monkeypatch), process_state()
    results = sweeper.run(task, trials=2, budget="5m", options=["--fresh-seeds", "0"])
    assert process_state() == before
    commands.assert_nothing_left()
    printed = capsys.readouterr()
    assert printed.out == "" and "baseline timed" in printed.err
    assert (results.state, results.metric_name) == ("finished", "loss")
    assert results.pick.knobs["lr"] == 0.2 and results.pick.metric < results.baseline.metric
    trained = commands.sweeper_json("train", results.folder, "--as-trial", cwd=tmp_path)
    assert trained["metric"] == pytest.approx(results.pick.metric)
    assert trained["demo_data"] is False
    assert "demo" not in (printed.err + (results.folder / "recommended.yaml").read_text()).lower()


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_the_sweep_stops_cleanly_with_an_unguarded_script(blow, tmp_path):
    # Tests started in the background inherit an ignored SIGINT, which a terminal's script does not.
    ending = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            sweeper.run(Line, out="sweep", epochs=10_000, budget="100h")
        except KeyboardInterrupt:
            print(sweeper.load("sweep").state)
    """
    (tmp_path / "script.py").write_text(CELL + textwrap.dedent(ending))
    script = commands.start(cwd=tmp_path, launcher=[*warm.PYTHON, "script.py"])
    commands.wait_for(lambda: commands.events_of(tmp_path / "sweep", events.JobTimed), "a probe")
    script.send_signal(blow)
    if blow == signal.SIGINT:
        assert commands.finish(script).stdout == "stopped\n"
    else:
        commands.finish(script, expect=-blow)
    commands.assert_nothing_left(patience_s=60)
    assert sweeper.load(tmp_path / "sweep").state == "stopped"


@pytest.mark.slow
def test_the_example_learns_its_digits(tmp_path):
    script = TESTS.parent / "examples" / "python_task" / "sweep_digits.py"
    printed = commands.sweeper(cwd=tmp_path, launcher=[*warm.PYTHON, script]).stdout
    results = sweeper.load(tmp_path / "results")
    assert f"Trial {results.pick.number} is the pick" in printed
    assert results.pick.metric > 0.85


@pytest.mark.slow
def test_a_command_from_init_is_swept_twice_in_one_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = [sys.executable, commands.SUPPORT / "program.py", "--lr", "0.05", "--epochs", "2"]
    commands.sweeper("init", "--", *program, cwd=tmp_path)
    for lr in (0.5, 0.9):
        results = sweeper.run(Path("sweep.yaml"), knobs={"lr": lr}, trials=2, quiet=True)
        assert results.pick.metric == pytest.approx(1 - (1 - lr) ** 2)
        assert results.dataframe().lr.tolist() == [0.05, lr]
