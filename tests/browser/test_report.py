"""report.html, as a reader uses it on a laptop, on a phone and in MLflow's frame."""

import math
import shlex
import shutil

import pytest
import yaml
from playwright.sync_api import expect

from sweeper.base.units import format_duration
from sweeper.config.command import Command
from sweeper.report.page.render import render_page
from sweeper.report.plots.pareto import pareto_plot
from sweeper.report.timing import full_run
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from tests.browser.conftest import LAPTOP, MLFLOW_FRAME, PHONE
from tests.docs.manual import parse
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


def of_a_command(*length):
    arguments = ("python", "train.py", "--frames={frames}", "--out={trial_dir}/a b", *length)
    command = Command(folder="/project", arguments=arguments)
    return listed_sweep(drawn(90), troubled_truth, command=command).state


SWEEPS = {
    "command": lambda: of_a_command("--epochs={epochs}"),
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


# As MLflow frames an artifact.
_FRAMING = """([html, size]) => {
    const frame = Object.assign(document.createElement("iframe"), size, {sandbox: "allow-scripts"});
    frame.src = URL.createObjectURL(new Blob([html], {type: "text/html"}));
    document.body.append(frame);
    return new Promise((loaded) => (frame.onload = () => loaded()));
}"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "first").mkdir()
    return SweepFolder(tmp_path / "first")


@pytest.fixture
def show(page, folder):
    def show(state, is_framed=False):
        html = render_page(folder, state, pareto_plot(state))
        if is_framed:
            page.evaluate(_FRAMING, [html, MLFLOW_FRAME])
        else:
            folder.report.write_text(html)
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
    expect(page.locator("#headline")).to_contain_text(f"Trial {pick.trial.number}")
    expect(page.locator("#choice")).to_have_value(str(pick.trial.number))
    for part, share in (("#headline", 1), ("#run-time", 1), ("#front-chart", 0.7)):
        box = page.locator(part).bounding_box()
        assert box["y"] + share * box["height"] < LAPTOP["height"]
    assert page.locator("#trials tr[data-trial]").count() == len(state.trials)


def test_a_full_run_follows_the_epochs_that_are_typed(page, show):
    state = show(SWEEPS["example"]())
    run = full_run(state, default_pick(state).trial)
    for epochs in (1, 30, 5000):
        page.fill("#epochs", str(epochs))
        expect(page.locator("#full-run strong")).to_have_text(format_duration(run.time_s(epochs)))
        expect(page.locator("#train")).to_contain_text(f"recommended.yaml --epochs {epochs}")
        assert yaml.safe_load(page.text_content("#chosen-config"))["epochs"] == epochs


def test_bad_epochs_leave_no_old_figure_standing(page, show):
    show(SWEEPS["three"]())
    for typed in ("", "0", "-3", "2.5", "100001"):
        page.fill("#epochs", "30")
        expect(page.locator("#train")).to_be_visible()
        expect(page.locator("#epochs-error")).to_be_hidden()
        page.fill("#epochs", typed)
        expect(page.locator("#epochs-error")).to_be_visible()
        for part in ("#run-time", "#baseline-run", "#train", "#config"):
            expect(page.locator(part)).to_be_hidden()


def test_the_command_and_the_run_time_follow_the_chosen_trial(page, show, folder):
    state = show(SWEEPS["troubled"]())
    page.fill("#epochs", "30")
    pick, others = default_pick(state).trial, state.trials[1:]
    for status in ("complete", "stopped", "diverged"):
        trial = next(it for it in others if it.status == status and it is not pick)
        page.click(f'#trials [data-trial="{trial.number}"]')
        run, saved = full_run(state, trial), f"trial-{trial.number}.yaml"
        expect(page.locator("#run-time")).to_have_text(
            format_duration(run.time_s(30)) if run else ""
        )
        command = f"sweeper train {saved} --epochs 30"
        if status == "complete":
            save = f"sweeper recommend {folder.path} --trial {trial.number} -o {saved}"
            command = f"{save} && {command}"
        else:
            expect(page.locator("#advice")).to_contain_text(f"save its config as {saved}")
            assert yaml.safe_load(page.inner_text("#chosen-config"))["knobs"] == trial.knobs
        expect(page.locator("#train")).to_have_text(command)
        assert trace(page, "Chosen")["x"] == [trial.epoch_time_s]


def test_the_keyboard_chooses_in_the_list_and_in_a_table(page, show):
    show(SWEEPS["troubled"]())
    page.focus("#choice")
    page.keyboard.press("Home")
    expect(page.locator("#train")).to_contain_text("--trial 0 ")
    page.locator("#questions button").last.focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#train")).to_contain_text("trial-2.yaml")
    expect(page.locator("#choice")).to_be_focused()
    expect(page.locator("#choice")).to_be_in_viewport()


def test_a_users_own_command_follows_the_trial_and_the_epochs(page, show):
    state = show(SWEEPS["command"]())
    page.select_option("#choice", "0")
    page.fill("#epochs", "30")
    words = shlex.split(page.text_content("#own-command"))
    assert {f"--frames={state.baseline.knobs['frames']}", "--epochs=30"} <= set(words)


def test_epochs_that_cannot_reach_a_users_command_are_not_shown_in_it(page, show):
    show(of_a_command("--epochs={epochs}", "--warm-up={epochs*2/1}"))
    page.click("#own summary")
    expect(page.locator("#own-command")).to_contain_text("--warm-up=6")
    page.fill("#epochs", "30")
    expect(page.locator("#own-command")).to_be_hidden()
    expect(page.locator("#own-note")).to_contain_text("use the command above")
    show(of_a_command())
    expect(page.locator("#epochs")).to_be_disabled()


def test_a_moved_folder_gives_its_new_name_and_commands(page, show, folder, tmp_path):
    show(SWEEPS["command"]())
    expect(page.locator("h1")).to_contain_text("first")
    shutil.copy(EXAMPLE / "pareto.png", folder.plot)
    moved = folder.path.rename(tmp_path / "Jo's $& #2 é")
    page.goto((moved / "report.html").as_uri())
    expect(page.locator("h1")).to_contain_text(moved.name)
    assert shlex.split(page.inner_text("#train"))[2] == str(moved / "recommended.yaml")
    own = shlex.split(page.text_content("#own-command"))
    assert f"--out={moved}/picks/" in next(word for word in own if word.endswith("/a b"))
    assert not [text for text in page.locator("pre").all_text_contents() if "/first" in text]


def test_a_page_that_was_saved_alone_still_names_the_sweeps_folder(page, show, folder, tmp_path):
    show(SWEEPS["three"]())
    shutil.copy(folder.report, tmp_path)
    page.goto((tmp_path / "report.html").as_uri())  # which waits for the picture to fail
    expect(page.locator("#train")).to_have_text(f"sweeper train {folder.recommended}")


@pytest.mark.parametrize("name", ["example", "troubled", "command"])
@pytest.mark.parametrize("is_framed", [False, True], ids=["phone", "mlflow"])
def test_tables_are_readable_in_a_narrow_view(page, show, name, is_framed):
    page.set_viewport_size(LAPTOP if is_framed else PHONE)
    show(SWEEPS[name](), is_framed)
    view = page.frames[-1]
    too_wide = "parts => parts.filter(it => it.scrollWidth > it.clientWidth + 1).length"
    assert view.eval_on_selector_all("html, .scroll, .card, td, th", too_wide) == 0
    heights = view.eval_on_selector_all("tr", "rows => rows.map(it => it.offsetHeight)")
    assert max(heights) <= (120 if is_framed else 170)
    lefts = "cells => cells.map(it => it.offsetLeft)"
    headings = view.eval_on_selector_all("#trials th", lefts)
    assert view.eval_on_selector_all('#trials [data-trial="1"] td', lefts) == headings


def test_mlflows_frame_opens_on_the_plot_and_offers_no_download(page, show):
    camera = '#front-chart [data-title^="Download"]'
    show(SWEEPS["every_note"](), is_framed=True)
    frame = page.frames[-1]
    expect(frame.locator("#front-chart")).to_be_in_viewport(ratio=0.99)
    expect(frame.locator("#front-chart .modebar-btn")).to_have_count(1)
    expect(frame.locator(camera)).to_have_count(0)
    show(SWEEPS["three"]())
    with page.expect_download():
        page.locator(camera).click(force=True)


@pytest.mark.parametrize(("size", "sweep"), [(PHONE, "every_note"), (MLFLOW_FRAME, "example")])
def test_the_scores_title_is_clear_of_the_strips_label(page, show, size, sweep):
    page.set_viewport_size(size)
    show(SWEEPS[sweep]())
    chart, title, label = (
        page.locator(f"#front-chart {part}").bounding_box() for part in ("", ".ytitle", ".y2tick")
    )
    assert chart["x"] - 1 <= title["x"] and title["x"] + title["width"] <= label["x"]


@pytest.mark.parametrize("size", [PHONE, MLFLOW_FRAME, LAPTOP], ids=["phone", "mlflow", "laptop"])
def test_a_line_joins_each_label_to_its_own_point(page, show, size):
    page.set_viewport_size(size)
    show(SWEEPS["example"]())
    for name in ("Pick", "Baseline"):
        dots = trace(page, name)
        place = point_at(page, dots, 0)
        label = page.locator("#front-chart .annotation", has_text=name)
        expect(label).to_have_text(f"{name}, trial {dots['customdata'][0]}")
        end = label.locator(".annotation-arrow-g path").first.evaluate(
            """line => {
                const end = line.getPointAtLength(line.getTotalLength());
                const { x, y } = end.matrixTransform(line.getScreenCTM());
                return [x, y];
            }"""
        )
        assert math.dist(end, place) < 12  # on its ring


@pytest.mark.parametrize(
    ("name", "part", "command"),
    [
        ("every_note", "#answer", "sweeper resume"),
        ("all_failed", "#answer", "sweeper resume"),
        ("three", "#knobs", "--measure"),
        ("troubled", "#failures", "sweeper diagnose"),
        ("example", "#questions", "sweeper scale"),
    ],
)
def test_what_the_page_cannot_answer_comes_with_a_command(page, show, folder, name, part, command):
    show(SWEEPS[name]())
    expect(page.locator(f"{part} pre", has_text=command).first).to_be_visible()
    for text in page.locator("pre[data-command]").all_text_contents():
        program, *words = shlex.split(text)
        assert str(folder.path) in text
        assert program == "tail" or parse(words)[0] == words[0]


def test_a_point_shows_its_knobs_and_a_click_its_config_to_copy(page, show):
    state = show(SWEEPS["three"]())
    front = trace(page, "Pareto front")
    trial = state.trials[front["customdata"][0]]
    assert trial != default_pick(state).trial
    place = point_at(page, front, 0)
    expect(page.locator(".hovertext")).to_contain_text(f"frames={trial.knobs['frames']}")
    page.mouse.click(*place)
    expect(page.locator("#choice")).to_have_value(str(trial.number))
    page.click("#config summary")
    page.click("#config button")
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.press("textarea", "Control+V")
    assert yaml.safe_load(page.input_value("textarea"))["knobs"] == trial.knobs


def test_kinds_of_trial_differ_in_shape_on_a_log_axis(page, show):
    show(SWEEPS["example"]())
    assert page.evaluate("document.getElementById('front-chart').layout.xaxis.type") == "log"
    assert {"2 s", "10 s"} <= set(page.locator("#front-chart .xtick").all_text_contents())
    assert page.locator("#front-chart .yerror").count() > 0
    show(SWEEPS["troubled"]())
    names = ("Finished", "Unfinished", "Failed", "Pick", "Baseline")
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
