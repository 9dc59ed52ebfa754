import pytest

from sweeper.report.notices import notices
from sweeper.state.events import RunEnded
from tests.support.simulation import Simulation


@pytest.mark.parametrize(("ending", "is_told"), [("budget", True), ("stopped", False)])
def test_a_sweep_whose_budget_went_on_starting_up_says_so(ending, is_told):
    sweep = Simulation(budget_s=70)
    sweep.now = 63
    sweep.record(RunEnded(ending=ending))
    assert any("starting up took 1m03s" in notice for notice in notices(sweep.state)) == is_told
