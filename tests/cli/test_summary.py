"""What the terminal says of many kinds of sweep: the answer first, in 100 columns."""

import functools
import re
from pathlib import Path

import pytest

from sweeper.base.record import updated
from sweeper.cli.progress import progress_on
from sweeper.cli.terminal import summary_terminal
from sweeper.cli.views.explain import print_explanations
from sweeper.cli.views.sweep import print_outcome, print_recommendation, print_sweeps
from sweeper.config.command import Command
from sweeper.config.spec import DEMO_NOTICE, NO_AMP_NOTICE
from sweeper.report import summary
from sweeper.report.answer import answer_of
from sweeper.report.outputs.trial_config import config_of
from sweeper.report.recommendation import default_recommendation
from sweeper.results.explain import explain_knobs
from sweeper.results.sweep import Sweep, open_sweep
from sweeper.state import events
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from sweeper.workload.lossy import describe_lossy
from tests.report.test_headline import close_race, with_stand_in
from tests.support.commands import EXAMPLE, sweeper, unwrapped
from tests.support.made_up import SPACE, drawn, listed_sweep, noisy_truth, troubled_truth
from tests.support.scripted import Scripted
from tests.support.simulation import Simulation, Truth

LONG = Path("/data") / ("a_long_folder_" * 8)
LOSSY = describe_lossy({"cache_format": "jpeg", "cache": True}, "exact frames would take 9TiB")
PROBLEM = f"Left out 1 file that cannot be read: {LONG}/clip.mp4"
BANNED = r"room for about|mean of 1 run|hypervolume|(gains|loses) 0\.000|\d metric\b|\bNone\b"


def pair(first, second, **options):
    sweep = Scripted(**options)
    sweep.trial(40, first)
    sweep.trial(10, second, frames=8)
    return sweep.end()


def command(*words, metric_name="acc"):
    return Command(arguments=("train", *words), folder=LONG, metric_name=metric_name)


def with_doubtful_data():
    state = close_race(notes=(NO_AMP_NOTICE, LOSSY)).end()
    state.spec = updated(state.spec, data=updated(state.spec.data, path=None, problems=(PROBLEM,)))
    return state


def long_front():
    sizes = list(range(1, 21))
    trials = [{"size": size} for size in sizes]
    return listed_sweep(trials, lambda it: Truth(it["size"], it["size"] / 25), f"{{size: {sizes}}}")


SWEEPS = {
    "stored": lambda: open_sweep(EXAMPLE).state,
    "no pick": lambda: Simulation().run(lambda _: Truth(1, 0, failure="crashed")),
    "not begun": lambda: Simulation().state,
    "running": lambda: Simulation("{size: [1, 2, 9]}").run(until_s=15),
    "baseline is the pick": lambda: pair(0.8, 0.5),
    "a tie": lambda: pair(0.8, 0.8, metric_name="metric"),
    "a loss": lambda: pair(0.5, 0.2, goal="minimize", metric_name="error", chance=None),
    "a long name": lambda: pair(0.5, 0.8, metric_name="metrics/" + "mAP50-95(B)" * 4),
    "a command": lambda: pair(0.5, 0.8, command=command(*["--frames={frames}"] * 9), chance=None),
    "no metric": lambda: pair(0.5, 0.5, goal="none", chance=None),
    "chance": lambda: pair(0.1, 0.11),
    "a stand-in": with_stand_in,
    "doubtful data": with_doubtful_data,
    "failed trials": lambda: listed_sweep(drawn(14, seed=1), troubled_truth).state,
    "a long front": lambda: long_front().state,
}


@functools.cache
def state_of(kind):
    return SWEEPS[kind]()


@pytest.fixture
def printed(capfd):
    def run(view, *arguments, **options):
        with summary_terminal(as_json=False) as out:
            view(out, *arguments, **options)
        return capfd.readouterr().out

    return run


def assert_fits(text):
    """Only a command or a path that stands alone, to be copied, may be longer than a line."""
    long_lines = [line for line in text.splitlines() if len(line) > 100]
    to_copy = rf" *(sweeper \w+ |cd )?{LONG}\S*( [-\w.]+)*|  train( \S+)+"
    assert [line for line in long_lines if not re.fullmatch(to_copy, line)] == []
    assert re.search(BANNED, unwrapped(text)) is None


@pytest.mark.parametrize("kind", SWEEPS)
def test_every_view_fits_and_leads_with_the_answer(kind, printed):
    sweep = Sweep(SweepFolder(LONG), state := state_of(kind))
    brief, whole = (printed(print_outcome, sweep, with_all=it) for it in (False, True))
    texts = [brief, whole, printed(print_sweeps, [sweep])]
    assert len(brief.splitlines()) <= 45
    assert unwrapped(whole).lower().count("no trial was trained with") <= 1
    if found := default_recommendation(state):
        config = config_of(state, "sweep", found.pick)
        picks = [printed(print_recommendation, sweep, found, config, None, it) for it in (0, 1)]
        for text in (brief, whole, *picks):
            assert unwrapped(text.split("\n\n")[0]) == " ".join(answer_of(state, found))
        assert len(brief.split("\n\n")[0].splitlines()) == 3 + (kind == "a long name")
        assert f"  sweeper ui {LONG}\n" in brief
        effects = explain_knobs(state, None, None)
        texts += [*picks, *(printed(print_explanations, sweep, effects, it) for it in (0, 1))]
    else:
        assert "there is no pick" in brief
    for text in texts:
        assert_fits(text)


@pytest.mark.parametrize(
    ("kind", "phrases"),
    [
        ("chance", ["Nothing beats chance"]),
        ("a stand-in", ["as fast as the stand-in", "Trial 1 stands in for it"]),
        ("a loss", ["Trial 1 is unconfirmed", "a change of -0.300", "clearly better"]),
        ("doubtful data", [DEMO_NOTICE, LOSSY, "Left out 1 file"]),
        ("no metric", ["Only speed was measured"]),
        ("baseline is the pick", ["Trial 0, the baseline, is the pick"]),
        ("running", ["the pick so far"]),
    ],
)
def test_a_summary_hides_nothing_that_could_change_a_decision(kind, phrases, printed):
    sweep = Sweep(SweepFolder(LONG), state := state_of(kind))
    found = default_recommendation(state)
    config = config_of(state, "sweep", found.pick)
    for text in (
        printed(print_outcome, sweep),
        printed(print_recommendation, sweep, found, config, None),
    ):
        assert [phrase for phrase in phrases if phrase not in unwrapped(text)] == []


@pytest.mark.parametrize(("score", "is_named"), [(0.77, True), (0.3, False)])
def test_a_baseline_that_wins_by_noise_comes_with_its_faster_rival(score, is_named, printed):
    text = unwrapped(printed(print_outcome, Sweep(SweepFolder(LONG), pair(0.8, score))))
    assert "Trial 0, the baseline, is the pick" in text
    assert ("Trial 1 is 4.0× as fast, and is not clearly worse" in text) is is_named
    assert (f"recommend {LONG} --trial 1 -o pick.yaml" in text) is is_named


def test_routine_notes_and_equal_knobs_wait_for_all(printed):
    sweep = Sweep(SweepFolder(LONG), state_of("doubtful data"))
    brief, whole = (printed(print_outcome, sweep, with_all=it) for it in (False, True))
    assert ("bf16" in brief, "bf16" in whole) == (False, True)
    assert brief.split("\n\n")[1].split() == ["Knob", "Baseline", "Trial", "1", "frames", "32", "8"]
    assert "unconfirmed" not in brief


def test_a_long_front_keeps_its_ends(printed):
    text = printed(print_outcome, Sweep(SweepFolder(LONG), state_of("a long front")))
    rows = re.findall(r"^(\d+) ", text, re.MULTILINE)
    assert (len(rows), rows[0], rows[-1]) == (8, "0", "19")
    assert "(8 of 20 trials)" in text


def test_the_answers_interval_has_the_sign_of_explains():
    state = pair(0.8, 0.79, within=0.05)
    [frames] = explain_knobs(state, "frames", "32,8")
    ends = r"([-+]0\.\d+) to ([-+]0\.\d+)"
    found = default_recommendation(state)
    for text in (answer_of(state, found).score, found.headline, frames.lead.headline):
        assert sum(map(float, re.search(ends, text).groups())) < 0


@pytest.mark.parametrize(
    ("name", "curve", "score", "is_said"),
    [
        ("acc", {1: 0.2}, 0.2, True),
        ("acc", {1: 0.05}, 0.1, True),
        ("acc", {1: 0.2}, 0.4, False),
        ("acc", {1: 0.9}, 0.9, False),
        ("reward", {1: 0.2}, 0.2, False),
    ],
)
def test_a_commands_score_near_chance_is_warned_of(name, curve, score, is_said):
    sweep = Scripted(command=command(metric_name=name), chance=None)
    sweep.state.spec = updated(sweep.state.spec, data=updated(sweep.state.spec.data, classes=()))
    sweep.trial(40, score, curve=curve)
    assert ("guessing" in " ".join(default_recommendation(sweep.state).cautions)) is is_said


@pytest.mark.parametrize("word", ["--seed={seed}", "--fast"])
def test_a_seed_is_named_only_if_the_command_gets_it(word):
    lines = summary.setting(Scripted(command=command(word)).state)
    assert ("seed 0" in " ".join(lines)) is ("seed" in word)


def replay(out, entries):
    state = SweepState()
    with progress_on(out) as progress:
        for entry in entries:
            job = state.jobs.get(getattr(entry.event, "job", -1))
            state.apply(entry)
            if isinstance(entry.event, events.RunStarted):
                progress.sweep_started(SweepFolder(LONG), state, state.spec.baseline)
            progress.event_recorded(state, entry.event, job and job.trial)


def test_the_lines_of_a_running_sweep_fit(printed):
    space = SPACE.replace("{frames", f"{{backbone: [{'x' * 70}, small], frames")
    simulation = Simulation(space, trials=5, baseline={"frames": 8}, fresh_seeds=2, notes=(LOSSY,))
    simulation.run(troubled_truth)
    text = printed(replay, simulation.entries)
    assert_fits(text)
    assert re.search(r"trial \d complete: top1 0\.\d+, \S+ an epoch  \w+=", text)


@pytest.mark.parametrize(("added_s", "is_said"), [(15, True), (600, False)])
def test_a_resume_too_short_to_train_says_so_before_and_after(printed, added_s, is_said):
    def slow_truth(knobs):
        return Truth(30, noisy_truth(knobs).metric)

    simulation = Simulation(SPACE, slots=1, budget_s=400, baseline={"frames": 8})
    state = simulation.run(slow_truth)
    simulation.record(events.RunStarted(hardware=state.hardware, budget_s=simulation.now + added_s))
    simulation.run(slow_truth)
    text = printed(replay, simulation.entries)
    assert ("may train nothing" in text, "too short to train anything" in text) == (is_said,) * 2


@pytest.mark.parametrize("words", [("input_size",), ("example", "input_size")])
def test_a_knob_given_without_its_flag_is_recognised(tmp_path, words):
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "example").symlink_to(EXAMPLE)
    assert "--knob input_size`" in sweeper("explain", *words, cwd=tmp_path, expect=2).stderr
