"""MLflow's copy of a sweep, when the plan changes and when the user edits the copy."""

import math

import pytest

from sweeper.report.outputs.document import sweep_overview
from sweeper.report.trial_table import trial_table
from sweeper.state.events import SpeedChosen
from sweeper.store.folder import SweepFolder
from sweeper.tracking.labels import description, trial_run_name
from sweeper.tracking.mirror import MlflowMirror, find_run
from sweeper.tracking.store import open_store
from tests.support.lucky_sweep import FAILED, FAST, LUCKY, PICK, PROBED, STOPPED, lucky_sweep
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


def test_of_runs_with_the_sweeps_tag_only_our_empty_double_is_deleted(store, folder):
    sweep, client = Scripted(), store.client
    sweep.trial(80, 0.8)
    first = MlflowMirror(store, folder, sweep.state).update(sweep.state, None)

    def made(tags):
        tags = {"sweeper.sweep": sweep.state.spec.id} | tags
        return client.create_run(first.experiment_id, 0, tags).info.run_id

    ours = {"sweeper.demo_data": "false", "mlflow.source.name": "sweeper"}
    double, noted = made(ours), made(ours | {"mlflow.note.content": "Why two?"})
    many = {f"own.{number}": "" for number in range(50)}
    users = [made({}), made(many), made({"sweeper.trial": "0"}), made({"sweeper.trial": "best"})]
    assert MlflowMirror(store, folder, sweep.state).update(sweep.state, None) == first
    left = {run.info.run_id for run in client.search_runs([first.experiment_id])}
    assert left >= {first.run_id, noted, *users} and double not in left


def copied(store, folder, state):
    """The sweep's runs by trial number, after a new process has copied it. None is its own."""
    address = MlflowMirror(store, folder, state).update(state, None)
    query = f"tags.`sweeper.sweep` = '{state.spec.id}'"
    runs = store.client.search_runs([address.experiment_id], query)
    numbers = [run.data.tags.get("sweeper.trial") for run in runs]
    assert len(set(numbers)) == len(runs)
    return {number and int(number): run for number, run in zip(numbers, runs, strict=True)}


@pytest.mark.parametrize("metric_name", ["top1", "score"])
def test_scored_trials_alone_have_a_score_and_it_is_the_reports(store, folder, metric_name):
    state = lucky_sweep(metric_name=metric_name).end()
    runs = copied(store, folder, state)
    scores = {
        at: run.data.metrics["score"] for at, run in runs.items() if "score" in run.data.metrics
    }
    assert scores == {it["number"]: it["metric"] for it in trial_table(state) if it["metric"]}
    assert scores[LUCKY] == pytest.approx(0.45)
    assert "first run alone, which ended at 0.900" in runs[LUCKY].data.tags["mlflow.note.content"]

    assert set(runs) == {None, *range(PROBED)}
    assert [runs[number].info.run_name.partition(":")[0] for number in range(STOPPED)] == [
        "baseline",
        "pick, trial 1",
        "front, trial 2",
        "trial 3",
        "unconfirmed, trial 4",
    ]
    assert [number for number, run in runs.items() if run.info.status != "FINISHED"] == [FAILED]
    assert runs[None].data.tags["pick.frames"] == "8"


def test_two_sweeps_picks_rank_as_in_their_reports(store, folder):
    for name, first, confirmed in (("lucky", 0.95, 0.75), ("better", 0.8, 0.8)):
        state = lucky_sweep(first, confirmed, id=name).end()
        runs, stated = copied(store, folder, state), sweep_overview(folder, state)["metric"]
        assert runs[PICK].data.metrics["score"] == pytest.approx(confirmed)
        for run in (runs[PICK], runs[None]):
            assert run.data.metrics["corrected_score"] == stated


def test_a_lower_score_and_another_pick_replace_what_was_shown(store, folder):
    sweep = lucky_sweep()
    copied(store, folder, sweep.end())
    sweep.train(FAST, 0.3, 1003)  # at the same step and the same time as its last score
    better = sweep.trial(15, 0.9, seeds=3, frames=16, size=15)
    runs = copied(store, folder, sweep.end())
    assert runs[FAST].data.metrics["score"] == pytest.approx(0.45)
    assert runs[PICK].info.run_name.startswith("trial 1:")
    assert math.isnan(runs[PICK].data.metrics["corrected_score"])
    assert runs[better].info.run_name.startswith("pick, ")
    assert runs[None].data.tags["pick.frames"] == "16"


def test_a_sweep_that_only_times_has_no_scores(store, folder):
    runs = copied(store, folder, lucky_sweep(goal="none", chance=None).end())
    assert not [name for run in runs.values() for name in run.data.metrics if "score" in name]


def test_an_earlier_versions_copy_comes_right_and_keeps_the_users_edits(store, folder):
    state, client = lucky_sweep(probed=3).end(), store.client
    experiment = client.create_experiment("sweeper/toy", store.artifact_location)
    said = "Trial 1 is 4.0× as fast as the baseline, & its `top1` is 0.950."
    table = (
        "| Run |  | top1 | Epoch |\n| --- | --- | --- | --- |\n| trial 1: a=8 | pick | 0.9 | 4s |"
    )
    typed = "Ask whether trial 1 is as fast on the other machine.\n\n| a | b |\nbaseline"
    note = f"**{said.replace('&', '&amp;')}**\n\n{table}\n\n{typed}"
    ours = {"sweeper.sweep": "id", "mlflow.source.name": "sweeper"}
    tags = ours | {"mlflow.note.content": note}
    ids = {None: client.create_run(experiment, 0, tags, "my sweep").info.run_id}
    client.log_text(ids[None], f"<body><p>{said}</p><p>baseline</p>", "report.html")
    client.log_metric(ids[None], "top1", 0.95, int(state.updated_at * 1000), len(state.trials))
    client.log_param(ids[None], "space.frames", "written another way")
    for trial in state.trials:
        tags = ours | {"sweeper.trial": str(trial.number)}
        run = client.create_run(experiment, 0, tags, trial_run_name(state, trial))
        ids[trial.number] = run.info.run_id
    client.set_terminated(ids[STOPPED], "KILLED")
    client.update_run(ids[FAST], name="trial 2: for the demo")
    client.set_tag(ids[FAST], "mlflow.runColor", "#ff00ff")
    client.set_tag(ids[PICK], "mlflow.note.content", "Ship this.")
    client.set_tag(ids[PROBED], "mlflow.note.content", "Train this.")
    client.set_tag(ids[PROBED + 1], "owner", "me")

    for _ in range(2):
        runs = copied(store, folder, state)
        assert {at: run.info.run_id for at, run in runs.items()} == dict(list(ids.items())[:-1])
        parent = runs[None]
        assert parent.data.tags["mlflow.note.content"] == f"{description(folder, state)}\n\n{typed}"
        assert parent.data.metrics["top1"] == sweep_overview(folder, state)["metric"]
        assert parent.info.run_name == "my sweep"
        assert runs[FAST].info.run_name == "trial 2: for the demo"
        assert runs[FAST].data.tags["mlflow.runColor"] == "#ff00ff"
        assert runs[PICK].info.run_name.startswith("pick, trial 1")
        assert runs[PICK].data.tags["mlflow.note.content"].endswith("\n\nShip this.")
        assert runs[STOPPED].info.status == "FINISHED"
