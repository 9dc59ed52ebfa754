"""One real sweep of the real task, and everything a user then does with it."""

import csv
import ipaddress
import json
import re
import shutil
import signal
import time
import urllib.request
from contextlib import suppress
from types import SimpleNamespace
from typing import get_args

import psutil
import pytest
import torch
import yaml

from sweeper.config.loading import Bottleneck
from sweeper.config.options import SweepRequest
from sweeper.report.outputs.repeat import repeating_file
from sweeper.store.folder import SweepFolder
from sweeper.workload.read_settings import read_settings
from tests.support.commands import (
    ALL_REAL,
    REAL_MLFLOW,
    TOY,
    assert_nothing_left,
    finish,
    mlflow_runs,
    sets,
    start,
    sweeper,
    sweeper_json,
    unwrapped,
    wait_for,
)

SPACE = sets(
    rgb_seq_length="[1,8]",
    sample_strategy="random_interval",
    sample_rate="[1,2,4]",  # which has no effect with that strategy
    subtract_mean_frame="true",
    input_size=32,
    input_type="2d",
    backbone="test_resnet",
    pretrained="true",
    batch_size=16,
    lr=0.01,
    amp="off",
    workers="[0,1]",
)
FOLDER = "my résults 100%?/first #1"
RUN = (
    *("run", "action_recognition", "--epochs", 5, "--out", FOLDER, *SPACE),
    *("--fresh-seeds", 2, "--data-fraction", "80%"),
    *("--baseline", "rgb_seq_length=8", "--baseline", "workers=1"),
)


def addresses_used_by(process):
    """Every IP address that the process tree listens on or talks to."""
    pids = {member.pid for member in [process, *process.children(recursive=True)]}
    sockets = [socket for socket in psutil.net_connections("inet") if socket.pid in pids]
    return {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}


def is_loopback(address):
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    cwd = tmp_path_factory.mktemp("work")
    (cwd / "random.py").write_text("raise SystemExit('a user file shadowed the standard library')")
    process = start(*RUN, cwd=cwd, env=ALL_REAL)
    watched, addresses, commands = psutil.Process(process.pid), set(), set()
    while process.poll() is None:
        with suppress(psutil.Error):
            addresses |= addresses_used_by(watched)
            commands |= {" ".join(it.cmdline()) for it in watched.children(recursive=True)}
        time.sleep(0.3)
    done = finish(process)
    assert_nothing_left()
    shown = sweeper_json("show", FOLDER, cwd=cwd)
    return SimpleNamespace(
        cwd=cwd, folder=cwd / FOLDER, done=done, shown=shown, addresses=addresses, commands=commands
    )


def test_the_space_is_used_up_with_no_training_repeated(sweep):
    shown = sweep.shown
    assert (shown["state"], shown["ended_by"], shown["baseline"]) == ("finished", "space", 0)
    assert [(it["status"], it["epochs"]) for it in shown["trials"]] == [("complete", 5)] * 3
    assert sum(trial["metric_from_trial"] is None for trial in shown["trials"]) == 2
    assert 0 < shown["busy_fraction"] <= 1
    assert 0 < shown["elapsed_s"] < shown["budget_s"]
    pick = shown["trials"][shown["recommended"]]
    assert pick["number"] in shown["front"]
    assert (pick["knobs"]["rgb_seq_length"], pick["epoch_time_estimated"]) == (8, False)
    assert pick["peak_ram_bytes"] > 0


def test_trials_say_where_their_time_goes_and_the_baseline_has_no_cache(sweep):
    baseline, twin, _ = trials = sweep.shown["trials"]
    assert baseline["knobs"]["cache"] is False
    assert twin["knobs"]["rgb_seq_length"] == baseline["knobs"]["rgb_seq_length"]
    for trial in trials:
        assert trial["bottleneck"] in get_args(Bottleneck)
        shares = (trial[f"{it}_fraction"] for it in ("data_wait", "transfer", "compute"))
        assert sum(shares) == pytest.approx(1)
        assert (trial["sample_decode_s"] == 0) == trial["knobs"]["cache"]
    assert "Cache: all the data takes" in sweep.done.stdout
    assert "The baseline's " in sweep.done.stdout


def test_nothing_leaves_loopback(sweep):
    assert sweep.addresses
    assert [address for address in sweep.addresses if not is_loopback(address)] == []
    assert any("raylet" in command for command in sweep.commands)
    assert not [it for it in sweep.commands if "dashboard/dashboard.py" in it], (
        "it asks metadata hosts"
    )


def test_piped_output_is_plain_and_ends_with_the_next_command(sweep):
    out = sweep.done.stdout
    assert sweep.done.stderr == ""
    assert not re.search(r"\x1b|\r|\bray\b|INFO|WARNING", out)
    assert "baseline timed" in out
    assert re.search(r"Plan: 5 epochs a trial on \d+ of \d+ training items", out)
    assert "on 80% of the data for 5 epochs" in unwrapped(out)
    assert "(95% interval " in out
    assert max(map(len, out.splitlines())) <= 100
    assert f"sweeper train '{FOLDER}/recommended.yaml' --epochs " in out
    assert out.endswith(f"sweeper show '{FOLDER}' --all\n")


def test_missing_weights_are_said_and_recorded(sweep):
    assert "No pretrained weights for test_resnet" in sweep.done.stdout
    assert "pretrained=true" not in sweep.done.stdout
    assert {trial["knobs"]["pretrained"] for trial in sweep.shown["trials"]} == {False}


def test_the_folder_holds_its_files_and_no_checkpoint(sweep):
    assert sorted(it.name for it in sweep.folder.iterdir() if not it.name.startswith(".")) == [
        *("data.json", "journal.db", "logs", "pareto.png"),
        *("recommended.yaml", "report.html", "study.db", "trials.csv"),
    ]
    assert len(list(sweep.folder.glob("logs/trial-*.log"))) == 3
    assert not re.search(r"<script[^>]* src=", (sweep.folder / "report.html").read_text()[:20000])


def test_every_output_says_that_it_is_demo_data(sweep):
    texts = [(sweep.folder / name).read_text() for name in ("recommended.yaml", "report.html")]
    texts += [sweeper(it, FOLDER, cwd=sweep.cwd).stdout for it in ("show", "recommend", "list")]
    assert all("demo data" in text.lower() for text in [*texts, sweep.done.stdout])
    rows = csv.DictReader((sweep.folder / "trials.csv").read_text().splitlines())
    assert {row["demo_data"] for row in rows} == {"True"}
    assert sweep.shown["demo_data"] is True


def test_mlflow_has_the_sweep_even_after_a_move_and_a_rebuild(sweep, tmp_path):
    moved = shutil.copytree(sweep.folder.parent, tmp_path / "moved")
    shutil.rmtree(moved / "mlflow-artifacts")
    sweeper("report", moved / sweep.folder.name, cwd=tmp_path, env=REAL_MLFLOW)
    client, (parent,), trials = mlflow_runs(moved / "mlflow.db")
    assert (parent.info.status, parent.info.run_name) == ("FINISHED", "first #1 (demo data)")
    assert {"pareto.png", "report.html", "front.json", "recommended.yaml"} <= {
        path.name for path in (moved / "mlflow-artifacts").rglob("*")
    }
    trained = [trial for trial in sweep.shown["trials"] if trial["curve"]]
    for run, trial in zip(trials, trained, strict=True):
        assert run.data.metrics.get("score") == trial["metric"]
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        for knob in ("rgb_seq_length", "workers"):
            assert run.data.params[knob] == str(trial["knobs"][knob])
        history = client.get_metric_history(run.info.run_id, "top1")
        assert sorted((it.step, it.value) for it in history) == list(enumerate(trial["curve"], 1))
        assert run.data.metrics["epoch_time_s"] == trial["epoch_time_s"]
        assert "gpu_utilization" not in run.data.metrics
        name = f"trial {trial['number']}" if trial["number"] else "baseline"
        knobs = "rgb_seq_length={rgb_seq_length} sample_rate={sample_rate}".format(**trial["knobs"])
        assert run.info.run_name.endswith(f"{name}: {knobs} (demo data)")
    pick = sweep.shown["recommended"]
    for tag, numbers in (("front", sorted(sweep.shown["front"])), ("pick", [pick])):
        tagged = [run for run in trials if run.data.tags[f"sweeper.{tag}"] == "true"]
        assert [int(run.data.tags["sweeper.trial"]) for run in tagged] == numbers
    headline = parent.data.tags["mlflow.note.content"].partition("\n")[0]
    assert re.fullmatch(r"\*\*.* on 80% of the data for 5 epochs\.\*\*", headline)


def test_ui_serves_the_sweep_on_loopback_and_ends_cleanly(sweep):
    environment = REAL_MLFLOW | {"SSH_CONNECTION": "192.0.2.1 50000 gpu-box 2222"}
    process = start("ui", FOLDER, cwd=sweep.cwd, env=environment)
    try:
        _, front, *_, tunnel = (process.stdout.readline() for _ in range(6))
        server, token, run = re.search(
            r"(http://127.0.0.1:\d+)/\?token=([\w-]+)#/experiments/\d+/runs/(\w+)", front
        ).groups()
        assert re.search(r"ssh -N -L (\d+):127.0.0.1:\1 -p 2222 \S+@gpu-box", tunnel)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.addheaders = [("Authorization", f"Bearer {token}")]
        with opener.open(f"{server}/get-artifact?path=pareto.png&run_uuid={run}") as answer:
            assert answer.read(4) == b"\x89PNG"
        assert all(map(is_loopback, addresses_used_by(psutil.Process(process.pid))))
    finally:
        process.send_signal(signal.SIGTERM)
    finish(process, expect=130)
    assert_nothing_left()


def test_recommend_follows_the_users_limits(sweep):
    def recommend(*options, **more):
        return sweeper_json("recommend", FOLDER, *options, cwd=sweep.cwd, **more)

    assert recommend()["trial"] == sweep.shown["recommended"]
    assert recommend("--min-metric", 0)["trial"] == sweep.shown["front"][0]
    assert (
        recommend("--trial", 0, "-o", "picks/0.yaml")["knobs"] == sweep.shown["trials"][0]["knobs"]
    )
    assert yaml.safe_load((sweep.cwd / "picks/0.yaml").read_text())["measured"]["trial"] == 0
    refused = sweeper("recommend", FOLDER, "--max-ram", "1MiB", cwd=sweep.cwd, expect=1)
    assert "no trial meets these limits" in refused.stderr


@pytest.mark.slow
def test_train_repeats_the_trial_exactly_across_an_interruption(tmp_path):
    shown = sweeper_json(*RUN, cwd=tmp_path)
    config = shutil.copy(tmp_path / FOLDER / "recommended.yaml", tmp_path)
    process = start("train", config, "--as-trial", cwd=tmp_path)
    wait_for(lambda: list(tmp_path.glob("train-*/checkpoint.pt")), "the first checkpoint")
    process.send_signal(signal.SIGINT)
    assert "The same command goes on" in unwrapped(finish(process, expect=130).stdout)

    done = sweeper("train", config, "--as-trial", "--json", cwd=tmp_path)
    result, pick = json.loads(done.stdout), shown["trials"][shown["recommended"]]
    assert "Going on from" in done.stderr
    assert (result["metric"], result["metric_by_seed"]) == (
        pick["metric"],
        pick["confirmed_metrics"],
    )
    assert len(result["seeds"]) == 2
    assert result["knobs"] == pick["knobs"]
    assert torch.load(result["weights_path"], weights_only=True)["network.fc.weight"].shape[0] == 5
    assert not list(tmp_path.glob("train-*/checkpoint*"))
    assert_nothing_left()


def test_the_reports_own_sweep_file_asks_for_the_same_sweep(sweep, tmp_path):
    state = SweepFolder(sweep.folder).read_state()
    (path := tmp_path / "again.yaml").write_text(repeating_file(state))
    again, spec = read_settings(SweepRequest(task=str(path))), state.spec
    assert (again.domains, again.baseline) == (spec.space.domains, spec.baseline)
    assert (again.epochs, again.seed, again.fresh_seeds, again.data_fraction) == (5, 0, 2, 0.8)


def test_a_sweep_is_never_overwritten(sweep):
    done = sweeper("run", "action_recognition", "--out", FOLDER, cwd=sweep.cwd, expect=2)
    assert "already holds a sweep" in done.stderr


@pytest.mark.slow
def test_a_dry_run_prints_the_plan_and_keeps_nothing(tmp_path):
    options = ("--dry-run", "--budget", "1m", "--epochs", 900, *sets(width="[8,9]", sample_ms=2))
    done = sweeper("run", TOY, *options, "--json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert [trial["status"] for trial in result["trials"]] == ["probed"]
    assert result["plan"]["needed_budget_s"] > 60
    assert "too short for a meaningful front" in unwrapped(done.stderr)
    assert list(tmp_path.iterdir()) == []
    assert_nothing_left()
