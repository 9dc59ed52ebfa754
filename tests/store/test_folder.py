import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from sweeper.base.errors import BadInputError
from sweeper.base.files import atomic_write
from sweeper.config.config_file import open_config, parse_config
from sweeper.config.options import CacheSettings
from sweeper.config.sweep_file import parse_assignments
from sweeper.report.outputs.document import sweep_document
from sweeper.report.outputs.trial_config import config_of
from sweeper.report.recommendation import recommend
from sweeper.state.front import PickCriteria
from sweeper.store.folder import SweepFolder, find_sweep
from sweeper.training.registry import load_task
from sweeper.workload.loading import read_config

STORED = Path(__file__).with_name("format_1")


@pytest.fixture
def folder(tmp_path):
    """A real sweep of format 1 on demo data that was stopped and resumed. Never regenerate it."""
    (path := tmp_path / "results" / "sweep").mkdir(parents=True)
    shutil.copy(STORED / "recommended.yaml", path)
    with closing(sqlite3.connect(path / "journal.db")) as database:
        database.executescript((STORED / "journal.sql").read_text())
    return SweepFolder(path)


def test_a_sweep_of_format_1_opens_whole(folder):
    shown = sweep_document(folder, folder.read_state())
    assert_contains(shown, json.loads((STORED / "show.json").read_text()))


def assert_contains(found, expected):
    """Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_contains(*pair)
    else:
        assert found == (pytest.approx(expected) if isinstance(expected, float) else expected)


def test_a_config_of_format_1_opens_whole(folder):
    state, knobs = folder.read_state(), load_task("action_recognition").all_knobs
    stored = parse_config(open_config(folder.recommended), "action_recognition", knobs)
    assert stored == config_of(state, "sweep", recommend(state, PickCriteria()).pick)


def test_a_stored_config_keeps_the_sampling_that_its_trial_had(folder, tmp_path):
    def knobs_of(path):
        return read_config(path, CacheSettings(), parse_assignments("--set", ()))[1].knobs

    assert knobs_of(folder.recommended)["skip_tail"] is True
    (path := tmp_path / "own.yaml").write_text(
        "{task: action_recognition, epochs: 1, knobs: {lr: 1}}"
    )
    assert knobs_of(path) == {"lr": 1}


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("DELETE FROM entries WHERE id = 4", "entries are missing"),
        ("PRAGMA user_version = 2", "newer sweeper .format 2.*Upgrade"),
        ("UPDATE entries SET entry = '{}' WHERE id = 3", "damaged"),
        ("DELETE FROM entries", "damaged"),
        ("DROP TABLE entries", "cannot read the journal"),
    ],
)
def test_a_journal_that_cannot_be_read_is_refused_clearly(folder, damage, complaint):
    with closing(sqlite3.connect(folder.journal)) as database:
        database.executescript(damage)
    with pytest.raises(BadInputError, match=complaint):
        folder.read_state()


def test_a_write_cut_short_by_a_kill_is_rolled_back(folder):
    before = folder.read_state().trials
    writer = (
        "import os, sqlite3, sys; database = sqlite3.connect(sys.argv[1]);"
        "database.execute('PRAGMA cache_size = 1');"
        "database.execute(\"UPDATE entries SET entry = printf('%9000s', 'x')\"); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", writer, folder.journal], check=False)
    assert folder.journal.with_name("journal.db-journal").exists()
    assert folder.read_state().trials == before


def test_only_one_process_drives_a_sweep(folder):
    with folder.driving():
        assert folder.is_running
        with pytest.raises(BadInputError, match="another process"), folder.driving():
            pass
    assert not folder.is_running


def test_a_sweep_is_found_by_default_by_name_and_by_its_parent(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (None, Path("sweep"), Path("results")):
        assert find_sweep(path).path == Path("results/sweep")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "checkpoint.pt").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(path) as file:
        file.write(b"half of the new")
        raise OSError("full")
    assert [(it.name, it.read_text()) for it in tmp_path.iterdir()] == [("checkpoint.pt", "old")]
