"""What a new sweep and a stored one are set up with, before any job."""

import sqlite3
import time
from contextlib import closing

import pytest
import timm
from safetensors.torch import save_file

from sweeper.config.options import SweepRequest
from sweeper.config.space import fixed
from sweeper.store.folder import SweepFolder
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.machines import ThisMachine
from sweeper.sweep.preparation import prepare_again, prepare_new
from sweeper.workload.observer import Observer
from sweeper.workload.read_settings import read_settings
from sweeper.workload.request import ResumeRequest
from tests.store.test_folder import STORED

pytestmark = pytest.mark.slow


def place(scratch):
    return ThisMachine(scratch), BudgetClock(3600, time.monotonic()), Observer()


def test_a_backbone_without_weights_is_left_out_and_named(tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), file := tmp_path / "weights")
    request = SweepRequest(task="action_recognition", weights=(f"test_resnet={file}",))
    prepared = prepare_new(read_settings(request), None, None, *place(tmp_path))
    spec = prepared.spec
    assert "pretrained" not in prepared.shared_knobs()  # as only one backbone has weights
    assert spec.space.domains["backbone"].values == ("test_resnet", "resnet18")
    assert spec.space.domains["skip_tail"] == fixed(False)
    notes = [note for note in spec.notes if note.startswith("No pretrained weights")]
    assert {note.split()[4]: "left out" in note for note in notes} == {
        "resnet10t:": True,
        "resnet18:": False,  # the baseline's
        "resnet50:": True,
    }


def test_a_stored_sweep_resumes_with_the_sampling_that_its_trials_had(tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal.db")) as database:
        database.executescript((STORED / "journal.sql").read_text())
    folder = SweepFolder(tmp_path)
    stored = folder.read_state().spec
    spec = prepare_again(ResumeRequest(), folder, stored, *place(tmp_path)).spec
    assert (spec.baseline["skip_tail"], spec.space.domains["skip_tail"]) == (True, fixed(True))
