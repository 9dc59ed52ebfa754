"""The callback, in real trainers."""

import json

import pytest

from tests.support import warm
from tests.support.commands import PATIENCE_S, SUPPORT, finish, start

pytestmark = pytest.mark.slow


def fit(package, *fits, **options):
    launcher = [*warm.PYTHON, SUPPORT / "lightning_fit.py"]
    return start(package, json.dumps(fits), launcher=launcher, **options)


def lines_of(out, key):
    lines = [json.loads(it[9:]) for it in out.splitlines() if it.startswith("sweeper: ")]
    return [line for line in lines if key in line]


@pytest.mark.parametrize("package", ["lightning", "pytorch_lightning"])
def test_epochs_are_reported_and_resumed_and_a_wrong_name_is_explained(tmp_path, package):
    out, err = fit(
        package,
        {"max_epochs": 2, "accumulate_grad_batches": 2},
        {"max_epochs": 4, "resume": "last.ckpt", "check_val_every_n_epoch": 2},
        {"max_epochs": 1, "val_check_interval": 0.5},
        {"max_epochs": 1, "metric": "scor"},
        cwd=tmp_path,
    ).communicate(timeout=PATIENCE_S)
    epochs = lines_of(out, "epoch")
    assert [(it["epoch"], it.get("metric"), it.get("val_time_s")) for it in epochs] == [
        (1, 1, 20),
        (2, 2, 20),
        (3, None, None),
        (4, 4, 20),
        (1, 1, 40),
    ], err
    assert {(it["samples"], it["loss"]) for it in epochs} == {(8, 3)}
    # The wait that follows a validation cannot be told from saving a checkpoint, so is left out.
    times_s = [(it["epoch_time_s"], it["data_wait_s"]) for it in epochs]
    assert times_s == [(12, 4)] * 4 + [(11, 3)]
    assert lines_of(out, "step")[1] == {"step": 2, "steps": 4, "data_wait_s": 2}
    assert "has not logged 'scor'. Log it with self.log(), or name one of: score" in err


def test_two_ranks_report_once(tmp_path):
    options = {"max_epochs": 2, "devices": 2, "strategy": "ddp"}
    shared = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_PORT": "1"}  # the port is never used
    ranks = [
        fit("lightning", options, cwd=tmp_path, env=shared | {"RANK": it, "LOCAL_RANK": it})
        for it in "01"
    ]
    try:
        first, second = (finish(it).stdout for it in ranks)
    finally:
        ranks[1].kill()
    epochs = [(it["epoch"], it["samples"], it["epoch_time_s"]) for it in lines_of(first, "epoch")]
    assert epochs == [(1, 8, 6), (2, 8, 6)]
    assert "sweeper:" not in second
    assert (tmp_path / "last.ckpt").exists()
