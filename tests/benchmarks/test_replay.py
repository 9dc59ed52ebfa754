"""The replay's scoring, on a table small enough to work out by hand."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.search.__main__ import main, replay, speedup
from benchmarks.search.ours import ABLATIONS
from benchmarks.search.regret import Outcome, long_runs, outcome_of, with_budget
from benchmarks.search.table import read_table


@pytest.fixture
def table(tmp_path):
    runs = [("a", 0.2, 1, 9), ("b", 0.6, 10, 12), ("c", 1.0, 100, 9), ("short", 1.0, 1, 8)]
    configs = [f"{n},{name},{n or ''},{epochs},x" for n, (name, _, _, epochs) in enumerate(runs)]
    (tmp_path / "configs.csv").write_text(
        "\n".join(["config_id,model,drop,n_epochs,uid", *configs])
    )
    curves = [
        f"{n},{epoch},{metric * epoch / 9},{epoch * time_s}"
        for n, (_, metric, time_s, epochs) in enumerate(runs)
        for epoch in range(1, epochs + 1)
    ]
    (tmp_path / "curves.csv").write_text("\n".join(["config_id,epoch,metric,cum_seconds", *curves]))
    return read_table(tmp_path)


def test_a_table_is_scored_at_epoch_nine(table):
    assert [row["model"] for row in table.rows] == ["a", "b", "c"]
    assert set(table.rows[0]) == {"model", "drop"}
    assert table.budget_s == 20 * 9 * 111 / 3
    assert table.hypervolume([0, 1, 2]) == pytest.approx(0.5 * 0.6 + 0.5 * 0.1)
    assert table.shares([(5, 2), (7, 1)], [4, 5, 7]) == pytest.approx([0, 0.1 / 0.35, 1])


def test_speedup_is_taken_on_the_median_curve(table):
    runs = [[(10, 1)], [(666, 1)], []]
    assert speedup(table, runs, 0.8) == 10
    assert speedup(table, runs, 0.9) is None


@pytest.mark.parametrize(
    ("method", "probe_epochs"),
    [("tpe", 0), *((it, 0 if it == "no-probes" else 0.05) for it in ("sweeper", *ABLATIONS))],
)
def test_every_epoch_and_probe_is_paid_for(table, method, probe_epochs):
    finished = replay(method, table, seed=0)
    assert sorted(row for _, row in finished) == [0, 1, 2]
    assert np.isclose(finished[-1][0], (9 + probe_epochs) * 111)


def write_long_table(folder, runs):
    """Each run is its score up to epoch 45, its score after that, its epoch time and its length."""
    configs = [f"{number},{number}" for number in range(len(runs))]
    (folder / "configs.csv").write_text("\n".join(["config_id,width", *configs]))
    curves = [
        f"{number},{epoch},{early if epoch < 46 else late},{epoch * time_s}"
        for number, (early, late, time_s, epochs) in enumerate(runs)
        for epoch in range(1, epochs + 1)
    ]
    (folder / "curves.csv").write_text("\n".join(["config_id,epoch,metric,cum_seconds", *curves]))
    return read_table(folder)


def test_regret_is_the_late_loss_of_the_fastest_run_within_the_margin(tmp_path):
    runs = [(0.8, 0.9, 4, 50), (0.79, 0.7, 1, 50), (0.5, 0.5, 1, 50), (1.0, 1.0, 1, 49)]
    table = with_budget(long_runs(write_long_table(tmp_path, runs)), 3)
    assert table.budget_s == 3 * 9 * 2
    assert outcome_of(table, [(1, 0), (2, 1), (3, 2)]) == Outcome(pytest.approx(0.2), 1, 0.5)
    assert outcome_of(table, [(54, 0), (55, 1)]) == Outcome(0, 4, 2)
    assert outcome_of(table, [(55, 0)]) == Outcome(pytest.approx(0.9 - 0.7), None, None)


def test_asha_promotes_the_best_third_and_pays_for_each_epoch_once(tmp_path):
    table = write_long_table(tmp_path, [(number / 10, 0, 1, 50) for number in range(9)])
    ((at_s, row),) = replay("asha", table, seed=0)[:1]
    assert row >= 6
    assert 3 + 3 * 2 + 6 <= at_s <= 9 + 3 * 2 + 6


def test_pruned_tpe_leaves_poor_runs_early(tmp_path):
    table = write_long_table(tmp_path, [(number / 20, 0, 1, 50) for number in range(18)])
    rows = [row for _, row in replay("tpe-pruned", table, seed=0)]
    assert 17 in rows
    assert len(rows) <= 9


def test_the_command_gives_regret_beside_the_fronts(tmp_path, monkeypatch, capsys):
    write_long_table(tmp_path, [(0.8, 0.9, 2, 50), (0.5, 0.5, 1, 50)])
    arguments = ["--tables", str(tmp_path), "--peers", "random", "--seeds", "1", "--json"]
    monkeypatch.setattr(sys, "argv", ["search", *arguments])
    monkeypatch.setattr("benchmarks.search.__main__.ProcessPoolExecutor", ThreadPoolExecutor)
    main()
    figures = json.loads(capsys.readouterr().out)
    assert figures.keys() >= {"speedup", "hypervolume", "misses", "tables", "ablations"}
    assert figures["regret"]["sweeper"] == {"3": 0, "5": 0, "10": 0, "20": 0}
    assert figures["pick_epoch_time_s"]["random"]["20"] == pytest.approx(2)
