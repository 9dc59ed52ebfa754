"""`sweeper compare`."""

import json
import shutil

import pytest

from sweeper.base.record import updated
from sweeper.report.versus import words
from sweeper.report.versus.document import compare_document
from sweeper.store.folder import SweepFolder
from tests.support.commands import EXAMPLE, sweeper
from tests.support.simulation import Simulation, hardware


def simulated(knobs="{size: [1, 4]}", **settings):
    return SweepFolder(EXAMPLE), Simulation(knobs, **settings).run()


def test_two_like_sweeps_are_compared_by_their_picks():
    document = compare_document(simulated(), simulated("{size: [1, 16]}"))
    assert (document["speedup"], document["metric_difference"]) == pytest.approx((0.25, 0.2))
    assert (
        words.verdict(document) == "Against A's pick, B's is 4.0× as slow and scores 0.200 higher."
    )
    assert [(row[0], row[2], row[4]) for row in words.front_rows(document)] == [
        ("A", "0.200", "size=1"),
        ("A", "0.600", "size=4"),
        ("B", "0.200", "size=1"),
        ("B", "0.800", "size=16"),
    ]


@pytest.mark.parametrize(
    ("settings", "data", "differing", "compare"),
    [
        ({"epochs": 5}, {}, ["fidelity"], (False, True)),
        ({"metric_name": "top5"}, {}, ["metric"], (False, True)),
        ({"machines": hardware(name="other")}, {}, ["hardware"], (True, False)),
        ({}, {"fingerprint": "other"}, ["data"], (False, False)),
        ({}, {"options": {"void": "11"}}, ["data"], (False, False)),
        ({"seed": 1}, {"fingerprint": "other"}, ["split", "seed"], (False, True)),
        ({"seed": 1}, {}, ["seed"], (True, True)),
    ],
)
def test_no_figure_is_given_that_does_not_compare(settings, data, differing, compare):
    folder, state = simulated(**settings)
    state.spec = updated(state.spec, data=updated(state.spec.data, **data))
    document = compare_document(simulated(), (folder, state))
    assert [found["what"] for found in document["differences"]] == differing
    assert (document["metric_difference"] is not None, document["speedup"] is not None) == compare
    assert words.difference_lines(document)[0].startswith(f"The {differing[0]} differs")


def test_the_command_fits_100_columns_and_overwrites_no_picture(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "a")
    shutil.copytree(EXAMPLE, tmp_path / "b")
    (tmp_path / "compare.png").write_text("mine")
    done = sweeper("compare", "a", "b", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["plot"] == "compare-2.png"
    assert (tmp_path / "compare-2.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "compare.png").read_text() == "mine"
    assert "scores the same" in done.stderr
    assert max(map(len, done.stderr.splitlines())) <= 100
