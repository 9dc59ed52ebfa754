"""Which changes are tried on a typed command, and how the verdict follows what was seen inside."""

from dataclasses import replace

import pytest

from sweeper.base.errors import BadInputError
from sweeper.tools.watch import words
from sweeper.tools.watch.inside import Inside, LoaderView
from sweeper.tools.watch.pace import Pace
from sweeper.tools.watch.program import TypedProgram
from sweeper.tools.watch.remedies import ideas
from sweeper.tools.watch.use import GpuUse
from sweeper.tools.watch.verdict import program_bottleneck
from tests.tools.watch.test_verdict import watched

SCRIPT = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-j", "--workers", type=int, default=0)
parser.add_argument("-b", "--batch-size", type=int, default=8)
parser.add_argument("--img-size", type=int, default=224)
parser.add_argument("--amp", action="store_true")
parser.add_argument("--output")
args = parser.parse_args()
"""
GPU = GpuUse("A100", "GPU-a", 0.1, None, is_certain=True, has_others=False)


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(SCRIPT)
    return TypedProgram(["python", "train.py", "-j", "0", "--output", "runs/a"])


def seen(wait_s, floor_s=None, workers=0, gpus=()):
    view = LoaderView(Pace(10, wait_s, 0, 10, 80, 10, 10, False), workers, (), (), ())
    return replace(watched(), inside=Inside(view, None, False, floor_s), gpus=gpus)


@pytest.mark.parametrize(
    ("use", "bottleneck"),
    [
        (seen(9.5), "no_workers"),
        (seen(3), "compute"),
        (seen(9, floor_s=9.5, gpus=(GPU,)), "compute"),  # the GPU works through the wait
        (seen(0.1, floor_s=9.5, workers=2, gpus=(replace(GPU, idle_share=0.6),)), "main_process"),
    ],
)
def test_the_wait_and_the_floor_say_whether_loading_is_to_blame(use, bottleneck):
    assert program_bottleneck(use) == bottleneck
    assert "cannot be told" not in " ".join(words.verdict_lines(use))


@pytest.mark.parametrize(
    ("use", "changes"),
    [
        (seen(9), ["-j 4", "--img-size 160"]),
        (seen(0), ["--img-size 160", "--batch-size 16"]),
        (seen(0, gpus=(GPU,)), ["--amp", "--img-size 160", "--batch-size 16"]),
    ],
)
def test_the_likeliest_changes_come_first(program, use, changes):
    assert [program.as_arguments(it) for it in ideas(program, use, use.inside)] == changes


def test_a_change_runs_with_its_outputs_out_of_the_way(program):
    with program.launch() as first, program.launch(program.change_from("j=2,amp=on")) as other:
        assert first.arguments == ["python", "train.py", "-j", "0", "--output", "runs/a"]
        assert other.arguments[2:5] + other.arguments[6:] == ["-j", "2", "--output", "--amp"]
        assert not other.arguments[5].startswith(("runs", str(program.folder)))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("amp=maybe", "on or off"), ("worker=2", "workers"), ("batch-size=8", "changes nothing")],
)
def test_a_change_that_cannot_be_made_says_why(program, text, complaint):
    with pytest.raises(BadInputError, match=complaint):
        program.change_from(text)
