import base64
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch

import sweeper
from sweeper.api.sent_task import reference_to
from sweeper.training.registry import load_task

STORED = Path(__file__).parents[1] / "store/format_1/notebook_task.py.txt"


def assert_is_whole(task):
    assert isinstance(task, sweeper.DatasetTask)
    assert task.knobs == (sweeper.Knob("width", 4, "Hidden units", minimum=1),)
    assert [len(it) for it in task.datasets(None, {})] == [30, 10]
    assert task.model({"width": 8})(torch.zeros(1, 2)).shape == (1, 2)
    outputs, targets = torch.tensor([[0.0, 1.0], [0.0, 1.0]]), torch.tensor([0, 1])
    weighted = torch.nn.functional.cross_entropy(outputs, targets, torch.tensor([1.0, 3.0]))
    assert task.loss(outputs, targets) == weighted
    with pytest.raises(sweeper.BadInputError, match="needs no data"):
        task.datasets(Path(), {})


@pytest.fixture
def released_task(tmp_path):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("a stored task holds the code of one version of Python")
    return load_task(f"{shutil.copy(STORED, tmp_path / 'task.py')}:Points")


def test_a_task_that_the_first_release_stored_still_loads(released_task):
    assert_is_whole(released_task)


def test_a_task_is_stored_by_public_names_alone(released_task, tmp_path):
    reference = reference_to(type(released_task), tmp_path)
    text = Path(reference.rpartition(":")[0]).read_text()
    pickled = base64.b64decode(re.search(r"'([\w+/=]{200,})'", text)[1])
    assert set(re.findall(rb"sweeper\.[a-z]\w*\.[\w.]+", pickled)) <= {b"sweeper.api.sent_task"}
    assert_is_whole(load_task(reference))
