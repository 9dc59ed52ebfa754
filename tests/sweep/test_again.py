"""`sweeper run --from`, through the command line."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import sweeper as api
from sweeper.base.errors import BadInputError
from sweeper.config.options import SweepRequest
from sweeper.config.space import Choice
from sweeper.state.events import JobStarted
from sweeper.store.folder import SweepFolder
from sweeper.sweep.earlier import earlier_sweep
from sweeper.workload.earlier import settings_after
from tests.support.commands import EXAMPLE, PROGRAM, TOY, events_of, sets, sweeper, sweeper_json

FORMAT_1 = Path(__file__).parents[1] / "store" / "format_1"


def trained(folder, knob):
    trials = SweepFolder(folder).read_state().trials
    started = events_of(folder, JobStarted)
    return {trials[job.trial].knobs[knob] for job in started if job.kind == "train"}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_what_is_not_given_comes_from_the_earlier_sweep(tmp_path):
    old = SweepFolder(EXAMPLE).read_state()
    request = SweepRequest(task="", data=tmp_path, assignments=("batch_size=[4,8]",), seed=7)
    settings = settings_after(old, request)
    assert settings.domains == {"batch_size": Choice(values=(4, 8))}
    assert settings.default_domains == old.spec.space.domains
    assert settings.default_baseline.items() >= old.spec.baseline.items()
    assert (settings.seed, settings.epochs, settings.budget_s) == (7, old.spec.epochs, old.budget_s)
    assert settings.epochs_are_given == old.spec.epochs_are_given


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"task": "segmentation"}, "a sweep of action_recognition, which says nothing of segm"),
        ({"out": EXAMPLE / "again"}, "Pass an --out outside it"),
        ({"earlier": Path("nowhere")}, "nowhere does not exist"),
    ],
)
def test_a_start_that_makes_no_sense_is_refused(given, complaint):
    request = SweepRequest(**{"task": "", "earlier": EXAMPLE} | given)
    with pytest.raises(BadInputError, match=complaint):
        settings_after(earlier_sweep(request).state, request)


@pytest.mark.slow
def test_a_narrowed_sweep_trains_nothing_and_stands_alone(tmp_path):
    first = ("run", TOY, *sets(width="[2,4,8]", workers=0), "--epochs", 2, "--fresh-seeds", 0)
    old = sweeper_json(*first, "--cpu-slots", 1, "--out", "old", cwd=tmp_path)
    before = contents(tmp_path / "old")
    new = sweeper_json("run", "--from", "old", *sets(width="[2,4]"), "--out", "new", cwd=tmp_path)
    assert trained(tmp_path / "new", "width") == set()
    assert contents(tmp_path / "old") == before
    scores = {trial["knobs"]["width"]: trial["metric"] for trial in old["trials"]}
    assert all(trial["metric"] == scores[trial["knobs"]["width"]] for trial in new["trials"])
    assert new["trials"][new["recommended"]]["knobs"]["width"] in (2, 4)

    shutil.rmtree(tmp_path / "old")
    wider = api.run(from_=tmp_path / "new", knobs={"width": [2, 3]}, out=tmp_path / "wider")
    assert trained(wider.folder, "width") == {3}


@pytest.mark.slow
def test_resume_names_the_command_that_takes_an_edited_file(tmp_path):
    def write(rates, *more):
        command = [*PROGRAM, "--epochs", "{epochs}", "--lr", "{lr}", *more]
        entries = {"command": command, "epochs": 3, "baseline": {"lr": 0.3}, "knobs": {"lr": rates}}
        (tmp_path / "fit.yaml").write_text(json.dumps(entries))

    write([0.1, 0.3])
    sweeper("run", "fit.yaml", "--cpu-slots", 1, "--out", "old", cwd=tmp_path)
    write([0.3, 0.9])
    refusal = sweeper("resume", "old", cwd=tmp_path, expect=2).stderr
    sweeper(*refusal.rpartition(": sweeper ")[2].split(), "--out", "new", cwd=tmp_path)
    assert trained(tmp_path / "new", "lr") == {0.9}

    write([0.3, 0.9], "--steps", "5")
    shown = sweeper("run", "fit.yaml", "--from", "new", "--dry-run", cwd=tmp_path).stdout
    assert "Kept no trial of new: the code changed." in shown
    (tmp_path / "fit.yaml").unlink()
    sweeper("run", "--from", "new", *sets(lr="[0.1,0.5]"), "--out", "last", cwd=tmp_path)
    assert trained(tmp_path / "last", "lr") == {0.5}


@pytest.mark.slow
def test_a_journal_of_format_1_hands_on_its_scores(tmp_path):
    (old := tmp_path / "old").mkdir()
    with closing(sqlite3.connect(old / "journal.db")) as database:
        database.executescript((FORMAT_1 / "journal.sql").read_text())
    shown = sweeper("run", "--from", "old", "--dry-run", cwd=tmp_path).stdout
    assert "Kept 7 trials of old" in shown
    assert "4 epochs a trial on 120 of 200 training items" in shown
