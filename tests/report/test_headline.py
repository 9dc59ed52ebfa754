"""What the user is told of the pick."""

import re

import pytest

from sweeper.config.space import Choice
from sweeper.config.spec import NO_AMP_NOTICE
from sweeper.report.commands import resume_command
from sweeper.report.files import result_files
from sweeper.report.hypervolume import growth_of
from sweeper.report.outputs.document import recommendation_document, sweep_document
from sweeper.report.outputs.trial_config import config_of
from sweeper.report.page.tiles import tiles_of
from sweeper.report.plots.pareto import pareto_plot
from sweeper.report.recommendation import default_recommendation, recommend
from sweeper.report.summary import untrained_values
from sweeper.report.trial_table import trial_rows
from sweeper.state import events
from sweeper.state.front import PickCriteria
from sweeper.store.folder import SweepFolder
from sweeper.tracking.labels import description
from tests.support.scripted import Scripted


def said(state):
    return " ".join(default_recommendation(state).reasons)


def as_json(state):
    found = default_recommendation(state)
    return recommendation_document(state, found, config_of(state, "sweep", found.pick))


def close_race(**options):
    sweep = Scripted(**options)
    sweep.trial(41, 0.80)
    sweep.trial(10, 0.79, seeds=2, frames=8)
    sweep.trial(4, 0.50, frames=3)
    return sweep


def with_stand_in(**options):
    sweep = Scripted(**options)
    sweep.trial(1800)
    sweep.trial(800, frames=16)
    sweep.plan(anchor=1, baseline_budget_s=8000)
    sweep.train(1, 0.7)
    sweep.trial(400, 0.8, seeds=2, frames=8)
    return sweep.end()


def test_the_headline_gives_change_pace_loss_and_fidelity_first_everywhere(tmp_path):
    state, folder = close_race().end(), SweepFolder(tmp_path)
    headline = default_recommendation(state).reasons[0]
    assert re.fullmatch(
        r"frames=8: 4\.1× as fast as your baseline, loses 0\.0\d\d top1 "
        r"\(a change of -0\.0\d\d to \+0\.0\d\d\), on 15% of the data for 12 epochs\.",
        headline,
    )
    assert description(folder, state).startswith(f"**{headline}**")
    assert f"<li>{headline}" in result_files(folder, state)[folder.report]


def test_a_lower_loss_is_called_lower():
    sweep = Scripted(goal="minimize", metric_name="error", chance=None)
    sweep.trial(40, 0.5)
    sweep.trial(10, 0.2, seeds=2, frames=8)
    assert re.search(
        r"lowers error by 0\.300 \(a change of -0\.3\d\d to -0\.2\d\d\)", said(sweep.state)
    )
    assert as_json(sweep.state)["beats_baseline"] is True


def test_only_the_picks_stated_figures_are_corrected(tmp_path):
    state = close_race().end()
    facts, shown = as_json(state), sweep_document(SweepFolder(tmp_path), state)
    assert shown["metric"] == facts["metric"] < facts["measured_metric"] == pytest.approx(0.79)
    assert shown["trials"][1]["metric"] == shown["measured_metric"] == facts["measured_metric"]
    assert facts["metric_gain"] < -0.01
    assert facts["metric_gain"] == pytest.approx(sum(facts["metric_gain_interval"]) / 2)
    assert facts["fidelity"] == {"data_fraction": 0.15, "train_items": 150, "epochs": 12}
    assert recommend(state, PickCriteria(), trial=1).score.value == facts["metric"]
    assert recommend(state, PickCriteria(), trial=2).score.value == 0.5


def test_claims_follow_the_intervals():
    state = close_race().end()
    assert as_json(state)["beats_baseline"] is False
    assert "within 0.01" not in said(state)
    assert "not shown to beat the baseline" in said(state)
    lenient = close_race(within=0.1).end()
    assert as_json(lenient)["beats_baseline"] is True
    assert "within 0.1 of the best" in said(lenient)


def test_no_speedup_is_stated_over_a_baseline_without_a_score():
    sweep = Scripted()
    sweep.trial(1800)
    sweep.trial(30, 0.8, frames=3)
    state = sweep.end()
    time = tiles_of(state, default_recommendation(state))[1]
    assert "×" not in said(state) + time.change
    assert "takes ~30m an epoch and has no score" in said(state)
    facts = as_json(state)
    assert (facts["speedup"], facts["baseline_epoch_time_s"]) == (None, 1800)


def test_no_speedup_is_stated_over_a_time_from_another_sitting():
    sweep = Scripted()
    sweep.trial(41, 0.8)
    sweep.record(events.RunStarted(hardware=sweep.state.hardware, budget_s=7200))
    sweep.trial(10, 0.8, seeds=2, frames=8)
    assert "×" not in said(sweep.state)
    assert (as_json(sweep.state)["speedup"], as_json(sweep.state)["beats_baseline"]) == (None, None)


def test_a_stand_in_is_named_as_one(tmp_path):
    state, folder = with_stand_in(), SweepFolder(tmp_path)
    facts = as_json(state)
    assert (facts["speedup"], facts["metric_gain"], facts["beats_baseline"]) == (None, None, None)
    assert (facts["anchor"]["trial"], facts["anchor"]["speedup"] > 1) == (1, True)
    assert "as fast as the stand-in for your baseline, gains" in facts["reasons"][0]
    assert "frames=16. `sweeper resume --budget 2h30m`" in facts["reasons"][1]
    assert [row.roles for row in trial_rows(state, state.trials)] == [
        "baseline",
        "stand-in",
        "pick",
    ]
    assert (pareto_plot(state).stand_in.trial, pareto_plot(state).baseline) == (1, None)
    assert "Stand-in" in result_files(folder, state)[folder.report]
    assert "the baseline has no score" in growth_of(state).verdict
    assert resume_command(state, folder).endswith("--budget 2h30m")


def test_a_default_baseline_that_was_cut_is_the_baseline():
    facts = as_json(with_stand_in(baseline_is_default=True))
    assert facts["metric_gain"] == facts["anchor"]["metric_gain"] > 0
    assert "The default baseline was cut to frames=16" in facts["reasons"][1]


def test_a_run_that_was_never_repeated_is_not_counted_or_averaged():
    state = close_race().end()
    assert [row.metric for row in trial_rows(state, state.trials)] == [
        "0.800",
        "0.790 (2)",
        "0.500",
    ]
    assert "is from one run" in " ".join(recommend(state, PickCriteria(), trial=0).reasons)


def test_the_closest_rival_is_named_first():
    sweep = Scripted(within=0.0)
    sweep.trial(50, 0.5)
    for step in range(6):
        sweep.trial(10 + step, 0.775 + 0.005 * step, seeds=1, frames=8, size=step)
    assert "told apart from that of trial 5 (0.795), trial 4" in said(sweep.state)


def test_a_lucky_first_run_does_not_outweigh_three_fresh_ones():
    sweep = Scripted(noise_allowance=0.01)
    sweep.trial(41, 0.50)
    lucky = sweep.trial(20, 0.90, frames=16)
    for seed in range(1000, 1003):
        sweep.train(lucky, 0.72, seed)
    faster = sweep.trial(5, 0.71, seeds=3, frames=8)
    assert default_recommendation(sweep.end()).pick.trial.number == faster


@pytest.mark.parametrize("notes", [(), (NO_AMP_NOTICE,)])
def test_amp_is_not_missed_where_it_cannot_run(notes):
    sweep = Scripted("{frames: [32]}", notes=notes)
    sweep.state.spec.space.domains["amp"] = Choice(values=(False, True))
    sweep.trial(41, 0.8, amp=False)
    assert untrained_values(sweep.end()) == (
        None if notes else "No trial was trained with amp true."
    )


def test_a_lucky_first_run_is_left_off_the_front_and_asks_for_budget():
    sweep = close_race()
    sweep.trial(5, 0.84, frames=16)
    state = sweep.end()
    assert default_recommendation(state).pick.trial.number == 1
    assert "not confirmed their lead: trial 3 (0.840)" in said(state)
    assert "the best top1 that held up (0.800" in said(state)
    assert trial_rows(state, state.trials)[3].roles == "unconfirmed"
    assert "of the leaders, trial 3 went unconfirmed" in growth_of(state).verdict
    assert recommend(state, PickCriteria(None, min_metric=0.83)).pick.trial.number == 3


def test_more_budget_is_advised_for_a_listed_value_that_was_never_trained():
    growth = growth_of(close_race().end())
    assert growth.would_gain
    assert "no trial was trained with frames 16" in growth.verdict


def test_the_higher_fidelity_is_told_apart_from_the_front(tmp_path):
    sweep = close_race()
    sweep.trial(20, 0.8, seeds=2, frames=16)
    sweep.raise_fidelity({1: 0.7, 3: 0.9, 0: 0.91})
    state = sweep.end()
    note = default_recommendation(state).reasons[1]
    assert "on 60% of the data for 24 epochs" in note
    assert "trial 0 (the baseline) scores 0.910, trial 3 (this one) scores 0.900" in note
    assert "There it loses 0.010" in note
    assert "Trial 1 did not hold up" in note
    shown = sweep_document(SweepFolder(tmp_path), state)
    assert (shown["front"], shown["higher_fidelity"]["epochs"]) == ([2, 3], 24)
    assert [trial["higher_fidelity_metric"] for trial in shown["trials"]] == [0.91, 0.7, None, 0.9]


def test_a_changed_batch_size_is_doubted_until_it_holds_on_more_data():
    sweep = Scripted(batch_sizes=(8, 32))
    sweep.trial(40, 0.7)
    sweep.trial(40, 0.8, seeds=2, batch_size=8)
    assert "batch_size from 32 to 8 was not checked" in said(sweep.state)
    sweep.raise_fidelity({0: 0.8, 1: 0.9})
    assert "not checked" not in said(sweep.state)


@pytest.mark.parametrize(("score", "is_said"), [(0.12, True), (0.3, False)])
def test_an_anchor_near_chance_is_warned_of(score, is_said):
    sweep = Scripted()
    sweep.trial(40, score)
    sweep.trial(10, 0.8, frames=8)
    assert bool(default_recommendation(sweep.state).warnings) is is_said


@pytest.mark.parametrize(
    ("knobs", "edge"),
    [
        ({"frames": 3}, "frames=3 (the low end"),
        ({"frames": 8, "lr": 0.09}, "lr=0.09 (the high end"),
        ({"frames": 8, "lr": 0.003, "size": 1, "workers": 8}, None),
    ],
)
def test_a_pick_at_the_edge_of_the_space_is_pointed_out(knobs, edge):
    space = "frames: [3, 8, 32], size: [1, 2, 4], workers: [2, 4, 8]"
    sweep = Scripted(f"{{{space}, lr: {{low: 1e-4, high: 0.1, log: true}}}}")
    sweep.trial(40, 0.7, size=2, workers=2)
    sweep.trial(10, 0.8, **{"size": 2} | knobs)
    assert edge in said(sweep.state) if edge else "edge" not in said(sweep.state)


@pytest.mark.parametrize(
    ("curve", "words"),
    [({4: 0.79, 9: 0.8}, None), ({4: 0.3, 9: 0.6}, "still rise steeply"), ({}, "no telling")],
)
def test_epochs_without_validation_are_no_part_of_a_curve(curve, words):
    sweep = Scripted()
    sweep.trial(40, 0.8, curve=curve)
    sweep.trial(10, 0.8, curve=curve, frames=8)
    assert words in said(sweep.state) if words else "curves" not in said(sweep.state)
