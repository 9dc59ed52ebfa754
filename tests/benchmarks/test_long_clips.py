import pytest

from benchmarks.long_clips import outcome, swept


@pytest.mark.parametrize(
    ("truth", "is_loader_bound"),
    [("eight frames do", True), ("frames matter", False), ("cheap wins", False)],
)
def test_four_hours_answer_the_user_with_half_hour_epochs(truth, is_loader_bound):
    world, sweep = swept(truth, is_loader_bound, seed=0)
    found = outcome(world, sweep.state)
    assert found["is_answered"] and found["is_good"], found
    assert sweep.state.elapsed_s <= sweep.state.budget_s
