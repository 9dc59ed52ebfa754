"""The figures behind the report's sections."""

import math

import numpy as np
import pytest
import yaml
from optuna._hypervolume import compute_hypervolume

from sweeper.config.config_file import open_config, parse_config
from sweeper.config.options import Limits
from sweeper.config.price import parse_prices
from sweeper.report.commands import resume_command
from sweeper.report.failures import failure_groups
from sweeper.report.hypervolume import growth_of, hypervolume
from sweeper.report.outputs.repeat import repeating_file
from sweeper.report.outputs.trial_config import bare_config
from sweeper.report.page.bars import memory_bars
from sweeper.report.page.configs import trial_configs
from sweeper.report.page.tiles import tiles_of
from sweeper.report.plots.pareto import pareto_plot
from sweeper.report.recommendation import default_recommendation
from sweeper.report.summary import front_trials
from sweeper.report.timing import full_run
from sweeper.state.front import front_of, points_of
from sweeper.store.folder import SweepFolder
from tests.support.made_up import SPACE, drawn, listed_sweep, noisy_truth, troubled_truth
from tests.support.simulation import KNOBS, Simulation, Truth


def test_the_answer_compares_the_pick_with_the_baseline_with_intervals():
    results = {1: Truth(8, 0.8, seed_noise=0.002), 2: Truth(2, 0.9, seed_noise=0.002)}
    state = Simulation("{size: [1, 2]}", fresh_seeds=3).run(lambda it: results[it["size"]])
    score, time = tiles_of(state, default_recommendation(state))
    assert float(score.value) == pytest.approx(0.9, abs=0.005)
    assert score.change_note.startswith("95% interval +0.")
    assert (time.value, time.change) == ("2.00s", "4.0× as fast as the baseline's 8.00s")
    assert time.change_note.startswith("95% interval 4.0×")


def test_a_full_run_is_on_all_the_data_though_the_sweep_was_not():
    simulation = Simulation("{size: [1, 2]}", sizes=(100_000, 300), budget_s=7200)
    state = simulation.run(lambda it: Truth(1800 / it["size"], 0.5))
    assert state.train_share < 1
    assert full_run(state, state.trials[1]).time_s(30) == pytest.approx(30 * 900, rel=0.001)


def test_hypervolume_agrees_with_optunas():
    points = points_of(listed_sweep(drawn(60), noisy_truth).state.trials)
    losses = np.array([(-it.metric, math.log(it.epoch_time_s)) for it in points])
    expected = compute_hypervolume(losses, np.array([-0.1, math.log(500)]))
    assert hypervolume(front_of(points), 0.1, 500) == pytest.approx(expected)


@pytest.mark.parametrize(("best_at", "would_gain"), [(1, False), (28, True)])
def test_more_budget_is_advised_while_the_front_still_grows(best_at, would_gain):
    trials = [{"size": it} for it in range(1, 31)]
    simulation = listed_sweep(
        trials, lambda it: Truth(5, 0.9 if it["size"] == best_at else 0.5), "{size: [1, 2]}"
    )
    growth = growth_of(simulation.state)
    assert growth.would_gain is would_gain
    assert growth.steps[-1][1] == 1
    assert ("the front was still improving" in growth.verdict) is would_gain


def test_failures_are_grouped_with_what_they_share():
    state = listed_sweep(drawn(200), troubled_truth).state
    diverged, too_large = failure_groups(state)
    assert (diverged.heading, too_large.heading) == ("Diverged", "Out of host RAM")
    assert len(diverged.trials) == sum(it.knobs["lr"] > 0.05 for it in state.trials)
    assert [it[:9] for it in diverged.clues] == ["lr ≥ 0.05"]
    assert {it.split()[0] for it in too_large.clues} == {"frames=32", "size=4", "lr"}


def test_every_trial_is_in_one_place_on_the_plot():
    state = listed_sweep(drawn(90), troubled_truth, stop_every=4).state
    plot = pareto_plot(state)
    troubled = {"stopped": plot.stopped, "diverged": plot.failed, "host_oom": plot.failed_untimed}
    dots = [it.trial for group in (plot.front, plot.others, *troubled.values()) for it in group]
    assert (sorted(dots), plot.unplaced) == (list(range(90)), 0)
    for status, group in troubled.items():
        assert {state.trials[it.trial].status for it in group} == {status}


def test_memory_is_shown_against_the_users_limit():
    limits = Limits(max_ram_bytes=2**30)
    state = listed_sweep(drawn(30), noisy_truth, limits=limits).state
    ((heading, bars),) = memory_bars(state, front_trials(state)).items()
    assert heading.startswith("Host RAM, against your limit of 1")
    assert {it.is_over for it in bars} == {True, False}
    assert all((it.width > it.limit_at) == it.is_over for it in bars)


def test_each_trials_config_on_the_page_reads_back(tmp_path):
    trials = [{"backbone": it, "lr": 1e-5} for it in ("null", "a: b\nknobs: {}", "é #", "1")]
    state = listed_sweep(trials).state
    page = trial_configs(state)
    for trial, shown in zip(state.trials, page["trials"], strict=True):
        (path := tmp_path / "config.yaml").write_text(
            "".join(page["parts"][it] for it in shown["config"])
        )
        assert parse_config(open_config(path), "toy", KNOBS) == bare_config(state, trial.knobs)


def test_the_file_that_repeats_a_sweep_holds_the_share_of_data_that_was_planned():
    simulation = Simulation("{size: [1, 2]}", sizes=(100_000, 300), budget_s=7200, seed=7)
    state = simulation.run(lambda it: Truth(1800, 0.5))
    written = yaml.safe_load(repeating_file(state))
    assert (written["seed"], written["budget"], written["knobs"]["size"]) == (7, "7200s", [1, 2])
    assert written["data_fraction"] == state.plan.portions.train < 1


def test_one_wild_loss_does_not_hide_that_the_front_still_grows():
    losses = [50, 1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.3, 0.2, 0.1]
    trials = [{"lr": loss / 1000} for loss in losses]
    state = listed_sweep(
        trials, lambda it: Truth(10, 1000 * it["lr"]), goal="minimize", chance=None
    ).state
    assert growth_of(state).would_gain


@pytest.mark.parametrize("text", ["$3.06", "1=3.06,8=24.48"])
def test_the_sweep_file_keeps_the_price(text):
    state = listed_sweep(drawn(3), prices=parse_prices(text)).state
    assert parse_prices(yaml.safe_load(repeating_file(state))["price"]) == state.spec.prices


def test_the_command_for_more_budget_also_lifts_a_limit_on_trials(tmp_path):
    state = Simulation(SPACE, trials=3).run()
    assert resume_command(state, SweepFolder(tmp_path)).endswith("--budget 1h --trials 3")
