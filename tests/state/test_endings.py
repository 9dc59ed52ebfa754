"""Endings are decided from a reason, which journals from before it get as they are loaded."""

import json

import pytest

from sweeper.search.crashes import ending_from_crashes
from sweeper.state.events import Entry, JobEnded, JobStarted, TrialProposed
from sweeper.state.sweep import SweepState
from tests.support.simulation import Simulation


def loaded(**event):
    return Entry.model_validate_json(json.dumps({"at": 0, "elapsed_s": 0, "event": event})).event


@pytest.mark.parametrize(
    ("cause", "reason", "missing_file"),
    [
        ("it gave no metric when evaluated. Expected a line", "no_result", ""),
        ("a loader worker died (killed by signal: Killed) (rank 1)", "worker_died", ""),
        ("rank 1 was killed by SIGKILL", "killed", ""),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/v/a.mp4'", None, "/v/a.mp4"),
        ("ValueError: it gave no answer", None, ""),
    ],
)
def test_an_ending_stored_without_a_reason_gets_it_from_its_wording(cause, reason, missing_file):
    ended = loaded(type="job_ended", job=0, outcome="crashed", cause=cause)
    assert (ended.cause, ended.reason, ended.missing_file) == (cause, reason, missing_file)
    assert loaded(type="run_ended", ending="failing", detail=cause).reason == reason


def test_the_wording_of_a_new_ending_decides_nothing():
    event = JobEnded(job=0, outcome="crashed", cause="it gave no result")
    entry = Entry(at=0, elapsed_s=0, event=event)
    assert entry.event.reason is None
    assert Entry.model_validate_json(entry.model_dump_json()) == entry


def with_a_crashed_baseline(**fields):
    sweep = Simulation()
    knobs = sweep.state.spec.baseline
    sweep.record(TrialProposed(trial=0, knobs=knobs, drawn=knobs))
    sweep.record(JobStarted(job=0, trial=0, kind="probe"))
    sweep.record(JobEnded(job=0, outcome="crashed", **fields))
    return sweep


@pytest.mark.parametrize(
    ("cause", "fields"),
    [
        ("it gave no result. Expected a line", {"reason": "no_result"}),
        ("OSError: [Errno 2] No such file: '/data/clips/a'", {"missing_file": "/data/clips/a"}),
    ],
)
def test_the_reason_ends_a_sweep_and_an_old_journal_folds_to_the_same_state(cause, fields):
    assert ending_from_crashes(with_a_crashed_baseline(cause=cause).state) is None
    assert ending_from_crashes(with_a_crashed_baseline(cause="reworded", **fields).state)
    sweep, old = with_a_crashed_baseline(cause=cause, **fields), SweepState()
    sweep.record(ending_from_crashes(sweep.state))
    for entry in sweep.entries:
        stored = entry.model_dump_json(exclude={"event": {"reason", "missing_file"}})
        old.apply(Entry.model_validate_json(stored))
    new = sweep.state
    assert (old.crashes, old.trials, old.ended) == (new.crashes, new.trials, new.ended)
