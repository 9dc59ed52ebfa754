import csv

import pytest

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.cli.terminal import terminal
from sweeper.cli.views.sweep import print_outcome
from sweeper.config.config_file import open_config, parse_config
from sweeper.report import trial_table
from sweeper.report.files import as_csv, result_files
from sweeper.report.outputs.trial_config import config_of
from sweeper.report.plots.pareto import pareto_plot
from sweeper.report.recommendation import recommend
from sweeper.results.sweep import Sweep
from sweeper.state.front import PickCriteria, default_pick, shown_front
from sweeper.store.folder import SweepFolder
from tests.support.simulation import KNOBS, Simulation, Truth


def sweep_with(*results, **options):
    """The first result is the baseline's."""
    sizes = list(range(1, len(results) + 1))
    return Simulation(f"{{size: {sizes}}}", **options).run(lambda knobs: results[knobs["size"] - 1])


@pytest.mark.parametrize(
    ("results", "said", "beats_baseline"),
    [
        (
            [Truth(8, 0.9), Truth(2, 0.895)],
            "size=2: 4.0× as fast as your baseline, loses 0.005 top1",
            True,
        ),
        ([Truth(2, 0.5), Truth(4, 0.9)], "2.0× as slow as your baseline", False),
        ([Truth(2, 0.9), Truth(4, 0.9)], "Nothing beats your baseline", False),
        ([Truth(2, 0.9), Truth(1.99, 0.9)], "does not beat the baseline", False),
        ([Truth(1, 0, failure="hung"), Truth(3, 0.8)], "(hung: it broke)", None),
        ([Truth(4, 0.1), Truth(2, 0.11)], "Nothing beats chance", True),
    ],
)
def test_the_pick_is_compared_honestly(results, said, beats_baseline):
    recommendation = recommend(sweep_with(*results), PickCriteria())
    assert said in " ".join(recommendation.reasons)
    assert recommendation.beats_baseline is beats_baseline


def test_a_baseline_that_ran_out_of_ram_is_sent_to_diagnose():
    simulation = Simulation("{size: [1, 2]}", baseline={"size": 2})
    state = simulation.run(lambda it: Truth(3, 0.8, failure="host_oom" if it["size"] > 1 else None))
    assert "says how much RAM it needs" in " ".join(recommend(state, PickCriteria()).reasons)


def test_a_faster_but_much_worse_trial_does_not_beat_the_baseline():
    state = sweep_with(Truth(8, 0.9), Truth(2, 0.3), Truth(4, 0.95))
    assert recommend(state, PickCriteria(None, min_metric=0.1)).beats_baseline is False
    assert recommend(state, PickCriteria(), trial=0).headline.startswith("It is your baseline")


def test_only_a_finished_trial_can_be_named():
    state = sweep_with(Truth(1, 0, failure="hung"), Truth(3, 0.8))
    with pytest.raises(SweeperError, match="trial 0 is hung"):
        recommend(state, PickCriteria(), trial=0)
    with pytest.raises(BadInputError, match="no trial -1"):
        recommend(state, PickCriteria(), trial=-1)


def test_a_percentage_is_not_taken_for_an_accuracy():
    with pytest.raises(BadInputError, match="for 70%"):
        recommend(sweep_with(Truth(3, 0.8)), PickCriteria(min_metric=70))


def test_a_written_config_reads_back(tmp_path):
    state = Simulation(
        "{lr: 1e-5, backbone: 'null'}", baseline={"lr": 1e-5, "backbone": "null"}
    ).run()
    folder = SweepFolder(tmp_path)
    folder.recommended.write_text(result_files(folder, state)[folder.recommended])
    config = parse_config(open_config(folder.recommended), "toy", KNOBS)
    assert config == config_of(state, tmp_path.name, default_pick(state))


def test_users_text_stays_text(tmp_path):
    text = "=1+1</script><img src=x onerror=alert(1)>$\\frac$"
    state = Simulation(f"{{backbone: ['{text}']}}", metric_name=text).run()
    folder = SweepFolder(tmp_path)
    files = result_files(folder, state)
    assert "<img src=x" not in files[folder.report]
    assert "&lt;img src=x" in files[folder.report]
    assert list(csv.DictReader(files[folder.table].splitlines()))[1]["backbone"] == f"'{text}"


def test_a_sweep_without_results_still_has_a_plot_but_no_config(tmp_path):
    folder = SweepFolder(tmp_path)
    files = result_files(folder, Simulation().state)
    assert files[folder.recommended] is None
    assert files[folder.plot].startswith(b"\x89PNG")


@pytest.mark.parametrize("times_s", [(0.02, 0.03), (1.4, 1.5), (3, 900), (1700, 2000)])
def test_the_time_axis_always_has_a_few_ticks(times_s):
    plot = pareto_plot(sweep_with(*(Truth(it, 0.5) for it in times_s), budget_s=1e6))
    low, high = plot.time_range_s
    assert 2 <= len(set(plot.ticks.values())) == len(plot.ticks) <= 12
    assert all(low <= tick <= high for tick in plot.ticks)


@pytest.mark.parametrize(("curve", "is_said"), [((0.2, 0.5), True), ((0.7, 0.79), False)])
def test_curves_that_still_rise_are_pointed_out(curve, is_said):
    state = sweep_with(Truth(8, 0.8, curve=curve), Truth(2, 0.795, curve=curve))
    assert ("still rise steeply" in " ".join(recommend(state, PickCriteria()).reasons)) == is_said


@pytest.mark.parametrize(("metric", "is_said"), [(0.79, True), (0.4, False)])
def test_picks_that_cannot_be_told_apart_are_pointed_out(metric, is_said):
    results = Truth(8, 0.8, seed_noise=0.02), Truth(2, metric, seed_noise=0.02)
    reasons = " ".join(
        recommend(sweep_with(*results, fresh_seeds=3), PickCriteria(), trial=1).reasons
    )
    assert ("cannot be told apart" in reasons) == is_said


@pytest.mark.parametrize(("val", "said"), [(300, "that it was selected on"), (900, "did not use")])
def test_scores_are_labelled_by_the_samples_behind_them(val, said):
    state = sweep_with(Truth(8, 0.5), Truth(2, 0.8), fresh_seeds=3, sizes=(10, val))
    assert said in " ".join(recommend(state, PickCriteria()).reasons)


def test_names_and_values_stay_text_in_a_spreadsheet():
    assert as_csv([{"=cmd()": "a\r=1", "gain": -0.5}]) == "'=cmd(),gain\na\\r=1,-0.5\n"


def test_a_baseline_that_is_the_pick_comes_with_the_next_faster_choice():
    state = sweep_with(Truth(8, 0.8), Truth(4, 0.7), Truth(3.99, 0.5), fresh_seeds=3)
    said = " ".join(recommend(state, PickCriteria()).context)
    assert "2.0× as fast as your baseline, loses 0.100" in said
    assert [point.metric for point in shown_front(state)] == pytest.approx([0.7, 0.8])


def test_a_new_column_reaches_the_terminal_and_the_page(tmp_path, capfd, monkeypatch):
    new = trial_table.Column(lambda it: f"cell-{it.number}", "in-show", "in-front", "in-page")
    for view in ("sweeper.cli.views.front", "sweeper.report.page.render"):
        monkeypatch.setattr(f"{view}.columns_of", lambda it: [*trial_table.columns_of(it), new])
    state, folder = sweep_with(Truth(3, 0.8)), SweepFolder(tmp_path)
    with terminal(as_json=False) as out:
        print_outcome(out, Sweep(folder, state), with_all=True)
    shown, page = capfd.readouterr().out, result_files(folder, state)[folder.report]
    assert ("in-show" in shown, "in-front" in shown, shown.count("cell-0")) == (True, True, 2)
    assert page.count("<th>in-page") == page.count("<td>cell-0") == 2
