from benchmarks.long_clips import outcome, swept

STORIES = ("eight frames do", True), ("frames matter", False), ("cheap wins", False)


def test_four_hours_answer_the_user_with_half_hour_epochs():
    sweeps = [swept(*story, seed=seed) for story in STORIES for seed in (0, 1)]
    found = [outcome(world, sweep.state) for world, sweep in sweeps]
    assert all(sweep.state.elapsed_s <= sweep.state.budget_s for _, sweep in sweeps)
    assert all(run["is_answered"] for run in found), found
    # Scores are noisy, so about one pick in twenty may be a poor one.
    assert sum(not run["is_good"] for run in found) <= 1, found
