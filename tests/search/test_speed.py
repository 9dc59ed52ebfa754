from sweeper.core import events
from sweeper.core.front import front_of, points_of
from sweeper.core.spec import Limits
from tests.support.simulation import Simulation, Truth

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
    baseline, twin, *_ = sweep_of().state.trials
    assert (baseline.curve_from, baseline.metric) == (twin.number, twin.metric)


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
    baseline, twin, *_ = sweep_of(
        space="{size: 4, lr: 0.1, workers: [0, 4]}", speed={"workers": 4}
    ).state.trials
    assert (baseline.curve_from, twin.curve_from, twin.knobs["workers"]) == (None, 0, 0)
