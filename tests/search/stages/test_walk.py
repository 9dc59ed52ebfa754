import pytest

from sweeper.config.space import Choice, Space
from sweeper.config.variation import is_tuning_knob, varied
from sweeper.search.schema import KnobSchema
from sweeper.search.stages.race import FreezeThawScheduler
from sweeper.search.stages.step_losses import StepLosses
from sweeper.search.stages.walk import Walk
from sweeper.state.front import default_pick, points_of
from tests.support.clips_sweep import KNOBS, clips_sweep, eight_frames_at_160, shape, work
from tests.support.simulation import Truth


def walked(state, origin):
    return {shape(it) for it in state.trials if it.origin == origin and it.metric is not None}


@pytest.mark.parametrize("knows_costs", [True, False])
@pytest.mark.parametrize("slots", [1, 3])
def test_the_free_steps_are_combined_into_the_pick(slots, knows_costs):
    sweep = clips_sweep(slots=slots)
    state = sweep.run(eight_frames_at_160, None if knows_costs else KnobSchema(KNOBS))
    assert {(3, 224), (8, 224), (16, 224), (32, 64)} <= walked(state, "step")
    assert shape(pick := default_pick(state).trial) == (8, 160)
    assert pick.confirmed


def test_a_step_that_saves_nothing_is_only_probed_but_every_number_of_frames_is_trained():
    sweep = clips_sweep()
    state = sweep.run(lambda _: Truth(1800, 0.8), until_s=700)
    steps = [trial for trial in state.trials if trial.origin == "step"]
    assert len(steps) == 6 and all(trial.measurements for trial in steps)
    walk = Walk(state, sweep.schema, FreezeThawScheduler(state, sweep.schema))
    trained = {shape(it) for it in steps if walk.next_training([it], 1e9, 0)}
    assert trained == {(3, 224), (8, 224), (16, 224)}
    sweep.run(lambda _: Truth(1800, 0.8))
    assert {(3, 224), (8, 224), (16, 224)} <= walked(state, "step")


def test_more_frames_than_the_baselines_are_scored_too():
    state = clips_sweep(baseline={"rgb_seq_length": 8}).run(eight_frames_at_160)
    assert {(3, 224), (16, 224), (32, 224)} <= walked(state, "step")


def test_a_switch_that_only_a_probe_shows_to_be_faster_is_taken():
    def truth(knobs):
        found = eight_frames_at_160(knobs)
        found.epoch_time_s /= 2 if knobs["amp"] else 1
        return found

    pick = default_pick(clips_sweep(space={"amp": "[false, true]"}).run(truth)).trial
    assert (shape(pick), pick.knobs["amp"], pick.origin) == ((8, 160), True, "combination")


def test_steps_that_are_free_only_alone_are_not_picked_together():
    def truth(knobs):
        return Truth(1800 * work(knobs), 0.8 if work(knobs) > 0.07 else 0.6)

    assert default_pick(clips_sweep().run(truth)).metric == 0.8


def test_the_walk_keeps_to_the_space_although_the_baseline_lies_outside():
    state = clips_sweep(space={"input_size": "[64, 160]"}).run(eight_frames_at_160)
    assert {point.trial.knobs["input_size"] for point in points_of(state.trials[1:])} == {64, 160}
    assert {(32, 160), (16, 160), (8, 160), (3, 160)} <= walked(state, "step")


def test_an_untrained_step_loses_less_than_the_deeper_one_that_was_trained():
    losses = StepLosses({"size": 3}, {"size"}, scale=0.6)
    losses.learn([{}, {"size": 3}], [0, 0.12], noise=0.005)
    first, second, third = losses.against([{"size": k} for k in (1, 2, 3)], {}).mean
    assert 0 < first < second / 2 < third / 4
    assert third == pytest.approx(0.12, abs=0.005)


@pytest.mark.parametrize(
    ("strategy", "frames", "stride"),
    [("consecutive", 32, 1), ("consecutive", 16, 2), ("consecutive", 3, 4), ("other", 32, 4)],
)
def test_another_number_of_frames_keeps_the_clips_window(strategy, frames, stride):
    space = Space(domains={"sample_rate": Choice(values=(1, 2, 4))})
    own = {"rgb_seq_length": 8, "sample_strategy": strategy, "sample_rate": 4}
    assert varied(space, own, "rgb_seq_length", frames)["sample_rate"] == stride


def test_learning_rates_and_batch_sizes_are_told_by_their_usual_names():
    tuning = ["lr", "lr0", "learning-rate", "optim.lr", "batch", "batch-size", "train.batch_size"]
    assert all(map(is_tuning_knob, [*tuning, "batch_size_per_gpu"]))
    assert not any(map(is_tuning_knob, ["color", "batch_norm", "lr_scaling", "imgsz", "blur"]))
