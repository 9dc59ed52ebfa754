import pytest

from sweeper.report.plan import budget_warning, plan_lines
from sweeper.report.recommendation import default_recommendation
from sweeper.search.schema import KnobSchema
from sweeper.state import events
from sweeper.state.front import default_pick
from tests.support.clips_sweep import KNOBS, clips_sweep, eight_frames_at_160, shape, work
from tests.support.simulation import Truth, hardware


def trained_s(trial):
    return sum(epoch.train_time_s + epoch.val_time_s for epoch in trial.curve)


@pytest.mark.parametrize("hours", [2, 4, 12, 24])
@pytest.mark.parametrize("slots", [1, 4])
def test_the_baseline_is_trained_first_within_a_quarter_of_the_slots_time(hours, slots):
    sweep = clips_sweep(hours, slots=slots)
    state = sweep.run(eight_frames_at_160)
    assert next(it for it in sweep.events(events.JobStarted) if it.kind == "train").trial == 0
    assert (state.anchor.number, state.baseline.metric) == (0, 0.8)
    assert trained_s(state.baseline) <= min(0.25 * slots, 0.45) * state.budget_s
    assert state.elapsed_s <= state.budget_s


def test_epochs_give_way_only_after_the_data_and_only_if_they_were_not_given():
    def plan(hours, **options):
        return clips_sweep(hours, **options).run(eight_frames_at_160, until_s=300).fidelity

    assert (plan(4).epochs, plan(4).train_items < 9537 / 4) == (12, True)
    assert (plan(2).epochs < 12, plan(2).train_items < 12 * 101) == (True, True)
    assert plan(2, epochs_are_given=True).epochs == 12
    assert plan(4, target_epochs=5).epochs == 5


def test_a_costly_run_is_validated_twice_and_a_cheap_one_every_epoch():
    def scored_epochs(state):
        return [epoch.number for epoch in state.baseline.curve if epoch.is_scored]

    assert scored_epochs(clips_sweep().run(eight_frames_at_160)) == [8, 12]
    quick = clips_sweep().run(lambda knobs: Truth(work(knobs), 0.8, val_time_s=work(knobs)))
    assert scored_epochs(quick) == [*range(1, 13)]


def test_the_plan_is_made_again_when_probes_overturn_the_tasks_guess():
    sweep = clips_sweep()
    sweep.run(lambda _: Truth(1800, 0.8), until_s=900)  # no knob saves any time
    first, second = (it.plan for it in sweep.events(events.BudgetPlanned))
    assert second.train_items * second.epochs < 0.8 * first.train_items * first.epochs


@pytest.fixture
def short():
    sweep = clips_sweep(hours=0.4)
    sweep.run(eight_frames_at_160)
    return sweep


def test_a_baseline_that_cannot_learn_in_time_gets_its_largest_version_that_can(short):
    state = short.state
    assert (state.baseline.metric, shape(state.anchor)) == (None, (32, 112))
    assert state.anchor.metric == pytest.approx(0.7)
    assert default_recommendation(state).anchor.gain is not None
    assert "stands in" in budget_warning(state)


def test_the_budget_that_it_names_beforehand_trains_the_baseline(short):
    plan = short.events(events.BudgetPlanned)[0].plan
    state = clips_sweep(plan.anchoring_budget_s / 3600).run(eight_frames_at_160)
    assert (state.anchor.number, state.baseline.metric) == (0, 0.8)
    assert clips_sweep(plan.anchoring_budget_s / 7200).run(eight_frames_at_160).anchor.number


def test_a_resume_with_the_budget_that_it_names_trains_the_real_baseline_first(short):
    state, jobs = short.state, short.state.job_count
    budget_s = state.budget_s + state.plan.baseline_budget_s
    short.record(events.RunStarted(hardware=hardware(1), budget_s=budget_s))
    short.run(eight_frames_at_160)
    assert (
        next(it for it in short.events(events.JobStarted)[jobs:] if it.kind == "train").trial == 0
    )
    assert (state.anchor.number, state.baseline.metric, budget_warning(state)) == (0, 0.8, None)
    assert default_recommendation(state).baseline.speedup > 2


def test_a_default_baseline_is_made_smaller_without_a_warning():
    state = clips_sweep(hours=0.4, baseline_is_default=True).run(eight_frames_at_160)
    assert [shape(it) for it in state.trials if it.is_baseline] == [(32, 112)]
    assert state.baseline.metric is not None
    assert budget_warning(state) is None
    assert "input_size=112" in " ".join(plan_lines(state))


def test_a_stand_in_is_found_by_probes_where_the_task_knows_nothing_of_costs():
    state = clips_sweep(hours=0.4).run(eight_frames_at_160, KnobSchema(KNOBS))
    assert state.anchor.number and state.anchor.metric is not None
    assert work(state.anchor.knobs) > 0.05


def test_an_anchor_that_fails_only_in_training_is_replaced():
    def truth(knobs):
        found = eight_frames_at_160(knobs)
        found.failure, found.passes_probes = ("gpu_oom" if work(knobs) == 1 else None), True
        return found

    sweep = clips_sweep()
    state = sweep.run(truth, until_s=130)
    assert state.plan.anchor == 0
    sweep.run(truth)
    assert (state.baseline.status, shape(state.anchor)) == ("gpu_oom", (32, 160))
    assert default_recommendation(state).anchor.gain is not None


def test_a_baseline_with_no_smaller_version_is_trained_if_it_fits_at_all_or_else_warned_of():
    def swept(hours):
        space = {"rgb_seq_length": "32", "input_size": "224", "batch_size": "[16, 32, 64]"}
        return clips_sweep(hours, space).run(eight_frames_at_160)

    assert swept(0.3).baseline.metric == 0.8
    assert "cannot train the baseline" in budget_warning(swept(0.1))


def test_a_baseline_out_of_memory_gets_a_stand_in_that_fits():
    def truth(knobs):
        return Truth(1, 0, failure="gpu_oom") if work(knobs) > 0.4 else eight_frames_at_160(knobs)

    state = clips_sweep().run(truth)
    assert (state.baseline.status, shape(state.anchor)) == ("gpu_oom", (32, 112))
    assert default_pick(state).metric >= state.anchor.metric
