"""The real planner, replayed on the table that was recorded on real video."""

import itertools
import statistics

import pytest

from benchmarks.frames.replay import Scenario, replay
from benchmarks.frames.table import (
    BASELINE,
    CONFIGURATIONS,
    DATA_SHARES,
    EPOCHS,
    FRAMES,
    SEEDS,
    Table,
)


@pytest.fixture(scope="module")
def table():
    return Table()


def test_a_recorded_fidelity_gives_its_own_run(table):
    for configuration, seed, *fidelity in itertools.product(
        CONFIGURATIONS, SEEDS, DATA_SHARES, EPOCHS
    ):
        hits = table.hits(configuration, seed, *fidelity, draw=0)
        assert statistics.fmean(hits) == table.score(configuration, [seed], *fidelity)


def test_a_fidelity_in_between_scores_in_between(table):
    low, high = (table.score(BASELINE, [0], share, EPOCHS[0]) for share in DATA_SHARES)
    draws = [table.hits(BASELINE, 0, 0.5**0.5, EPOCHS[0], draw) for draw in range(200)]
    assert statistics.fmean(map(statistics.fmean, draws)) == pytest.approx(
        (low + high) / 2, abs=0.02
    )


def test_every_clip_length_is_scored_and_the_finalists_run_for_longer(table):
    outcomes = [replay(table, Scenario(4), seed) for seed in SEEDS]
    for outcome in outcomes:
        assert outcome.scored_frames == set(FRAMES)
        assert outcome.higher_fidelity.epochs > outcome.fidelity.epochs
        assert len(outcome.verdicts) >= len(FRAMES) - 1
    assert statistics.fmean(outcome.true_loss for outcome in outcomes) <= 0.03


def test_the_higher_fidelity_can_be_left_out(table):
    assert replay(table, Scenario(4), 0, raises_fidelity=False).higher_fidelity is None
