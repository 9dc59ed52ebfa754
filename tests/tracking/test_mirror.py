"""MLflow's copy of a sweep whose plan changes after its first runs were made there."""

from sweeper.report.document import sweep_overview
from sweeper.store.folder import SweepFolder
from sweeper.tracking.mirror import Mirror
from sweeper.tracking.store import open_store
from tests.support.scripted import Scripted


def test_names_epochs_and_the_stated_score_follow_the_plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # opening a store changes the working folder
    sweep, folder = Scripted(baseline_is_default=True), SweepFolder(tmp_path / "sweep")
    sweep.trial(1800)
    store = open_store(None, folder.path)
    mirror = Mirror(store, folder, sweep.state)
    mirror.update(sweep.state, None)
    sweep.trial(80, frames=16)
    sweep.plan(anchor=1, epochs=6)
    sweep.train(1, 0.8)
    sweep.trial(40, 0.8, seeds=2, curve={3: 0.5}, frames=8)
    address = mirror.update(sweep.end(), None)

    runs = store.client.search_runs([address.experiment_id])
    by_trial = {run.data.tags.get("sweeper.trial"): run for run in runs}
    names = [by_trial[number].info.run_name for number in "01"]
    assert names == ["trial 0: frames=32", "baseline: frames=16"]
    curve = store.client.get_metric_history(by_trial["2"].info.run_id, "top1")
    assert sorted((point.step, point.value) for point in curve) == [(3, 0.5), (6, 0.8)]
    parent = by_trial[None].data
    assert parent.params["epochs"] == "6"
    assert parent.metrics["top1"] == sweep_overview(folder, sweep.state)["metric"] < 0.8
