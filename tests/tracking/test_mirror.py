"""MLflow's copy of a sweep, when the plan changes and when the user edits the copy."""

import pytest

from sweeper.report.outputs.document import sweep_overview
from sweeper.state.events import SpeedChosen
from sweeper.store.folder import SweepFolder
from sweeper.tracking.mirror import MlflowMirror, find_run
from sweeper.tracking.store import open_store
from tests.support.scripted import Scripted


@pytest.fixture
def folder(tmp_path):
    return SweepFolder(tmp_path / "sweep")


@pytest.fixture
def store(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # opening a store changes the working folder
    # MLflow keeps a connection for each URI, so each test's file has a name of its own.
    return open_store(f"sqlite:///{tmp_path / tmp_path.name}.db", folder.path)


def test_names_epochs_and_the_stated_score_follow_the_plan(store, folder):
    sweep = Scripted(baseline_is_default=True)
    sweep.trial(1800)
    mirror = MlflowMirror(store, folder, sweep.state)
    mirror.update(sweep.state, None)
    sweep.trial(80, frames=16)
    sweep.plan(anchor=1, epochs=6)
    mirror.update(sweep.state, None)
    sweep.record(SpeedChosen(trial=1, speed={"workers": 3}))  # a parameter can be set only once
    sweep.train(1, 0.8)
    sweep.trial(40, 0.8, seeds=2, curve={3: 0.5}, frames=8)
    address = mirror.update(sweep.end(), None)

    runs = store.client.search_runs([address.experiment_id])
    by_trial = {run.data.tags.get("sweeper.trial"): run for run in runs}
    names = [by_trial[number].info.run_name for number in "01"]
    assert [name.partition(" workers")[0] for name in names] == [
        "trial 0: frames=32",
        "baseline: frames=16",
    ]
    assert by_trial["1"].data.params["workers"] == "3"
    curve = store.client.get_metric_history(by_trial["2"].info.run_id, "top1")
    assert sorted((point.step, point.value) for point in curve) == [(3, 0.5), (6, 0.8)]
    parent = by_trial[None].data
    assert parent.params["epochs"] == "6"
    assert parent.metrics["top1"] == sweep_overview(folder, sweep.state)["metric"] < 0.8


def test_what_the_user_typed_stays_while_the_summary_is_renewed(store, folder):
    def copy():
        run = MlflowMirror(store, folder, sweep.state).update(sweep.state, None).run_id
        return run, store.client.get_run(run).data.tags["mlflow.note.content"]

    sweep = Scripted()
    run, first = copy()
    store.client.set_tag(run, "mlflow.note.content", f"For the review.\n\n{first}\n- ask about lr")
    sweep.trial(80, 0.8)
    _, second = copy()
    assert first not in second and "sweeper train" in second
    assert second.endswith("For the review.\n\n- ask about lr")
    assert copy()[1] == second


def test_what_the_user_deleted_stays_deleted(store, folder):
    sweep, client = Scripted(), store.client
    sweep.trial(80, 0.8)
    first = MlflowMirror(store, folder, sweep.state).update(sweep.state, None)
    client.delete_run(first.run_id)
    second = MlflowMirror(store, folder, sweep.state).update(sweep.state, None)
    parents = [
        run.data.tags.get("mlflow.parentRunId") for run in client.search_runs([first.experiment_id])
    ]
    assert second.run_id != first.run_id and set(parents) == {None, second.run_id}

    client.delete_experiment(first.experiment_id)
    third = MlflowMirror(store, folder, sweep.state).update(sweep.state, None)
    assert client.get_experiment(first.experiment_id).lifecycle_stage == "deleted"
    assert find_run(store, sweep.state) == third
    assert len(client.search_runs([third.experiment_id])) == 2
