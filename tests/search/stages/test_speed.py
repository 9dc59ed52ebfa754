import pytest

from sweeper.base.record import updated
from sweeper.config.options import Limits
from sweeper.search.stages.speed import _is_worth_filling
from sweeper.state import events
from sweeper.state.front import front_of, points_of
from tests.support.simulation import Simulation, Truth, cache_forecast

SPACE = "{size: [4, 8], lr: [0.1, 0.2, 0.3], workers: [0, 1, 2, 4, 8, 16]}"


def loader_bound(knobs):
    """Four workers feed the model; more gain 3%."""
    workers = knobs["workers"]
    wait = max(0, 4 / max(workers, 0.8) - 1)
    time_s = knobs["size"] * (1 + wait) * (0.97 if workers > 4 else 1)
    metric = knobs["size"] / 10 - knobs["lr"] / 10
    return Truth(time_s, metric, (1 + workers) * 2**20, data_wait_fraction=wait / (1 + wait))


def sweep_of(truth=loader_bound, space=SPACE, **options):
    sweep = Simulation(space, baseline={"size": 4, "lr": 0.1} | options.pop("speed", {}), **options)
    sweep.run(truth)
    return sweep


def test_probes_choose_the_cheapest_setting_within_noise_and_cost_no_epochs():
    sweep = sweep_of()
    baseline, *others = sweep.state.trials
    assert [(it.status, it.knobs["workers"]) for it in others] == [("complete", 4)] * 6
    assert [point.epoch_time_s for point in front_of(points_of(sweep.state.trials))] == [4, 8]
    assert len(sweep.events(events.EpochFinished)) == 6 * 3
    assert (baseline.knobs["workers"], baseline.epoch_time_s) == (0, 20)


def test_the_baseline_learns_its_score_with_fast_settings():
    baseline, variant, *_ = sweep_of().state.trials
    assert (baseline.curve_from, baseline.metric) == (variant.number, variant.metric)


def test_similar_configurations_reuse_what_probes_showed():
    trials = sweep_of(slots=1).state.trials[2:]
    assert sum(bool(trial.speed_probes) for trial in trials) <= 2


def test_workers_that_break_the_ram_limit_do_not_rule_a_configuration_out():
    state = sweep_of(limits=Limits(max_ram_bytes=int(3.5 * 2**20))).state
    done = [trial for trial in state.trials[1:] if trial.status == "complete"]
    assert len({(it.knobs["size"], it.knobs["lr"]) for it in done}) == 6
    assert {trial.knobs["workers"] for trial in done} == {2}
    assert all(trial.usage.peak_ram_bytes == 3 * 2**20 for trial in done)


def test_a_baseline_too_slow_without_workers_is_tried_with_them():
    def truth(knobs):
        return Truth(1, 0.5, failure=None if knobs["workers"] else "too_slow")

    state = sweep_of(truth, "{size: 4, lr: 0.1, workers: [0, 8]}").state
    assert [trial.status for trial in state.trials] == ["stopped", "complete"]


def test_a_baseline_that_is_already_the_best_setting_trains_itself():
    baseline, variant, *_ = sweep_of(
        space="{size: 4, lr: 0.1, workers: [0, 4]}", speed={"workers": 4}
    ).state.trials
    assert (baseline.curve_from, variant.curve_from, variant.knobs["workers"]) == (None, 0, 0)


CACHE_SPACE = "{size: [4, 8], lr: [0.1, 0.2, 0.3], cache: [false, true]}"


def decode_bound(fill_s=10.0, load_s=100.0):
    def truth(knobs):
        size, metric = knobs["size"], knobs["size"] / 10 - knobs["lr"] / 10
        if knobs["cache"]:
            return Truth(size, metric, cache=cache_forecast(fill_s), uncached_load_s=load_s)
        return Truth(size + load_s, metric, data_wait_fraction=load_s / (size + load_s))

    return truth


def test_trials_use_the_cache_without_a_dear_probe_and_the_baseline_does_not():
    baseline, *others = sweep_of(decode_bound(), CACHE_SPACE).state.trials
    assert (baseline.knobs["cache"], baseline.epoch_time_s) == (False, 104)
    assert [(it.status, it.knobs["cache"], it.speed_probes) for it in others] == [
        ("complete", True, ())
    ] * 6


@pytest.mark.parametrize("truth", [decode_bound(fill_s=3000), decode_bound(load_s=0.1)])
def test_a_cache_that_takes_too_long_to_fill_or_gains_nothing_is_left_off(truth):
    trained = [it for it in sweep_of(truth, CACHE_SPACE).state.trials[2:] if it.curve]
    assert {trial.knobs["cache"] for trial in trained} == {False}


def test_a_slow_fill_is_worth_it_if_decoding_in_every_epoch_is_slower():
    state = sweep_of(decode_bound(), CACHE_SPACE).state
    fill_s, timing = state.budget_s / state.train_share, state.trials[-1].last_timing
    timing = updated(timing, cache=cache_forecast(fill_s))
    cores = len(state.hardware.slots[0])
    assert _is_worth_filling(state, updated(timing, uncached_load_s=2 * cores * fill_s))
    assert not _is_worth_filling(state, updated(timing, uncached_load_s=fill_s / state.epochs))


def test_the_plan_counts_on_what_the_cache_gains():
    space = "{size: [4, 8], lr: {low: 0.01, high: 0.3}, cache: [false, true]}"
    sweep = Simulation(space, baseline={"size": 4, "lr": 0.1}, sizes=(10_000, 300))
    plan = sweep.run(decode_bound(load_s=1000), until_s=130).plan
    assert plan.train_items == 10_000
    assert plan.usual_epoch_time_s < 10
