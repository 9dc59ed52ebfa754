"""The replay's scoring, on a table small enough to work out by hand."""

import numpy as np
import pytest

from benchmarks.search.__main__ import replay, speedup
from benchmarks.search.ours import ABLATIONS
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
    [("tpe", 0), *((it, 0.05 * (it != "no-probes")) for it in ("sweeper", *ABLATIONS))],
)
def test_every_epoch_and_probe_is_paid_for(table, method, probe_epochs):
    finished = replay(method, table, seed=0)
    assert sorted(row for _, row in finished) == [0, 1, 2]
    assert np.isclose(finished[-1][0], (9 + probe_epochs) * 111)
