"""report.html, as a reader with a laptop uses it."""

import pytest
import yaml
from playwright.sync_api import expect

from sweeper.base.units import format_duration
from sweeper.report.files import result_files
from sweeper.report.timing import full_run
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from tests.browser.conftest import LAPTOP
from tests.support.commands import EXAMPLE
from tests.support.made_up import drawn, listed_sweep, noisy_truth, troubled_truth
from tests.support.scripted import Scripted
from tests.support.simulation import Simulation, Truth

pytestmark = pytest.mark.slow


def timed_only(knobs):
    return Truth(noisy_truth(knobs).epoch_time_s, 0.0)


def with_every_note():
    """A stand-in near chance, an overruled finalist and an unconfirmed leader."""
    sweep = Scripted()
    sweep.trial(1800)
    sweep.trial(800, frames=16)
    sweep.plan(anchor=1, baseline_budget_s=8000)
    sweep.train(1, 0.12)
    for time_s, score, seeds, frames in ((400, 0.8, 2, 8), (150, 0.8, 2, 3), (300, 0.85, 0, 8)):
        sweep.trial(time_s, score, seeds, frames=frames, size=time_s)
    sweep.raise_fidelity({2: 0.9, 3: 0.7, 1: 0.88})
    return sweep.end()


SWEEPS = {
    "every_note": with_every_note,
    "example": lambda: SweepFolder(EXAMPLE).read_state(),
    "none": lambda: Simulation().state,
    "all_failed": lambda: listed_sweep(drawn(3), lambda _: Truth(1, 0, failure="hung")).state,
    "three": lambda: listed_sweep(drawn(3), noisy_truth).state,
    "running": lambda: SweepState(listed_sweep(drawn(30), noisy_truth).entries[:-9]),
    "timing_only": lambda: listed_sweep(drawn(30), timed_only, goal="none", chance=None).state,
    "loss": lambda: listed_sweep(drawn(30), noisy_truth, goal="minimize", chance=None).state,
    "troubled": lambda: listed_sweep(drawn(90), troubled_truth, stop_every=4).state,
    "thousands": lambda: listed_sweep(drawn(2000), troubled_truth, stop_every=3).state,
}


@pytest.fixture
def show(page, tmp_path):
    def show(state):
        folder = SweepFolder(tmp_path)
        folder.report.write_text(result_files(folder, state)[folder.report])
        page.goto(folder.report.as_uri())
        return state

    yield show
    assert (page.errors, page.outside) == ([], [])


def trace(page, name):
    return page.evaluate(
        "name => document.getElementById('front-chart').data.find(it => it.name === name)", name
    )


def point_at(page, dots, at):
    page.locator("#front-chart").scroll_into_view_if_needed()
    x, y = page.evaluate(
        """([x, y]) => {
            const chart = document.getElementById("front-chart");
            const { xaxis, yaxis } = chart._fullLayout;
            const { left, top } = chart.getBoundingClientRect();
            return [left + xaxis._offset + xaxis.d2p(x), top + yaxis._offset + yaxis.d2p(y)];
        }""",
        [dots["x"][at], dots["y"][at]],
    )
    page.mouse.move(x, y, steps=3)
    return x, y


@pytest.mark.parametrize("name", SWEEPS)
def test_the_answer_is_on_the_first_screen_and_nothing_is_too_wide(page, show, name):
    state = show(SWEEPS[name]())
    assert page.evaluate("document.documentElement.scrollWidth") <= LAPTOP["width"]
    assert not {"None", "nan", "NaN", "undefined"} & set(page.inner_text("body").split())
    if (pick := default_pick(state)) is None:
        expect(page.locator("#answer")).to_contain_text("there is no pick")
        return
    expect(page.locator("#answer")).to_contain_text(f"Trial {pick.trial.number}:")
    for part in (".tiles", "#train"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] < LAPTOP["height"]
    assert page.locator("#trials tr[data-trial]").count() == len(state.trials)


def test_a_full_run_follows_the_epochs_that_are_typed(page, show):
    state = show(SWEEPS["example"]())
    run = full_run(state, default_pick(state).trial)
    for epochs in (1, 30, 5000):
        page.fill("#epochs", str(epochs))
        expect(page.locator("#full-run strong")).to_have_text(format_duration(run.time_s(epochs)))
        expect(page.locator("#train")).to_contain_text(f"recommended.yaml --epochs {epochs}")


def test_a_point_shows_its_knobs_and_a_click_its_config_to_copy(page, show):
    state = show(SWEEPS["three"]())
    front = trace(page, "Pareto front")
    trial = state.trials[front["customdata"][0]]
    assert trial != default_pick(state).trial
    place = point_at(page, front, 0)
    expect(page.locator(".hovertext")).to_contain_text(f"frames={trial.knobs['frames']}")
    page.mouse.click(*place)
    expect(page.locator("#chosen-name")).to_contain_text(f"Trial {trial.number}")
    page.click("#chosen button")
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.press("textarea", "Control+V")
    assert yaml.safe_load(page.input_value("textarea"))["knobs"] == trial.knobs


def test_kinds_of_trial_differ_in_shape_on_a_log_axis(page, show):
    show(SWEEPS["example"]())
    assert page.evaluate("document.getElementById('front-chart').layout.xaxis.type") == "log"
    assert {"2 s", "10 s"} <= set(page.locator("#front-chart .xtick").all_text_contents())
    assert page.locator("#front-chart .yerror").count() > 0
    show(SWEEPS["troubled"]())
    names = ("Finished", "Unfinished (score so far)", "Failed", "Pick", "Baseline")
    symbols = [trace(page, name)["marker"]["symbol"] for name in names]
    assert len(set(map(str, symbols))) == len(names)
    expect(page.locator("#failures")).to_contain_text("Diverged")


def test_a_trial_that_failed_before_it_was_timed_can_be_pointed_at(page, show):
    show(SWEEPS["troubled"]())
    cross = page.locator("#front-chart .subplot.x2y3 .point").first
    cross.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text("host_oom")


def test_any_two_values_of_a_knob_can_be_compared(page, show):
    show(SWEEPS["troubled"]())
    card = page.locator('[data-knob="frames"]')
    card.get_by_label("from").select_option(label="32")
    card.locator("select").nth(1).select_option(label="8")
    expect(card.locator(".sentence")).to_contain_text("From 32 to 8, an epoch is about 4.")
    expect(card.locator(".sentence")).to_contain_text("The top1 falls by about 0.0")


def test_a_users_text_runs_no_script_and_loads_nothing(page, show):
    text = '</script><img src="http://127.0.0.1:1/x" onerror="throw 1"><b>$\\frac$'
    state = listed_sweep([{"backbone": text}, {"backbone": "b"}], metric_name=text).state
    show(state)
    assert page.locator("img").count() == 0
    expect(page.locator("#front-chart .ytitle")).to_contain_text(text)
