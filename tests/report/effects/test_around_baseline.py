"""Effects around the baseline as well as the pick, and fair changes of a clip's length."""

from types import SimpleNamespace

import pytest

from sweeper.base.record import updated
from sweeper.config.knobs import Knob
from sweeper.config.space import Choice, Space
from sweeper.report.effects.frames import frames_table
from sweeper.report.page.knob_cards import knob_cards
from sweeper.results.explain import explain_knobs, pick_to_explain
from sweeper.state.trial import Measurement, Quality, Trial
from sweeper.sweep.ablation import ablation_around
from sweeper.workload.observer import Observer
from tests.support.simulation import Simulation, make_epoch

FRAMES = "rgb_seq_length"
VALUES = {
    FRAMES: (32, 16, 8, 3),
    "sample_strategy": ("random_interval", "consecutive"),
    "sample_rate": (1, 2, 4),
    "size": (4, 1),
    "workers": (0, 2),
}
BASELINE = {name: values[0] for name, values in VALUES.items()}
ITEMS = 100


def new_sweep(**baseline):
    space = Space(domains={name: Choice(values=sorted(values)) for name, values in VALUES.items()})
    return Simulation(space=space, baseline=BASELINE | baseline, sizes=(10, ITEMS)).state


def add(state, hits, time_s, *, probed=True, grouped=True, **changes):
    """A finished trial that gets the first `hits` validation items right."""
    groups = tuple(float(item < hits) for item in range(ITEMS)) if grouped else ()
    epoch = updated(make_epoch(state.epochs, hits / ITEMS), groups=groups)
    knobs = {name: state.spec.baseline[name] for name in VALUES} | changes
    trial = Trial(
        len(state.trials),
        knobs,
        knobs,
        status="complete",
        curve=(epoch,),
        measurements=(Measurement(time_s, Quality.BESIDE_OTHERS),),
        has_chosen_speed=probed,
    )
    state.trials.append(trial)
    return trial


@pytest.fixture
def walked():
    """A baseline, its loader variant, a step for each clip length, and a far-off pick."""
    state = new_sweep()
    add(state, 80, 64, probed=False)
    add(state, 80, 32, workers=2)
    for frames, hits in ((16, 80), (8, 79), (3, 55)):
        add(state, hits, frames, workers=2, rgb_seq_length=frames)
    add(state, 90, 1, workers=2, rgb_seq_length=8, size=1, sample_strategy="consecutive")
    return state


def test_the_measured_side_leads_and_the_picks_keys_stay(walked):
    (effects,) = explain_knobs(walked, FRAMES, "32,3")
    facts = effects.facts()
    assert (facts["leads"], facts["trial"], facts["around_baseline"]["trial"]) == ("baseline", 5, 0)
    assert facts["change"]["metric_gain_basis"] == "too_few"
    change = facts["around_baseline"]["change"]
    assert (change["metric_gain"], change["metric_gain_basis"]) == (pytest.approx(-0.25), "one_run")
    assert [side.name for side in effects.sides] == ["baseline", "pick"]


def test_single_runs_get_an_interval_paired_by_item(walked):
    change = explain_knobs(walked, FRAMES, "32,8")[0].facts()["around_baseline"]["change"]
    low, high = change["metric_gain_interval"]
    assert -0.05 < low < -0.01 < 0 < high  # unpaired, it would reach 0.11 to each side


def test_single_runs_without_groups_get_none():
    state = new_sweep()
    add(state, 80, 32, grouped=False)
    add(state, 70, 8, grouped=False, rgb_seq_length=8)
    assert explain_knobs(state, FRAMES, "32,8")[0].facts()["change"]["metric_gain_interval"] is None


def test_frames_are_not_credited_with_the_gain_from_workers(walked):
    facts = explain_knobs(walked, FRAMES, "32,8")[0].facts()["around_baseline"]
    assert (facts["change"]["speedup"], facts["timed_trial"]) == (4, 1)
    assert any("workers=2" in note for note in facts["notes"])


def test_an_unscored_baseline_has_no_side():
    state = new_sweep()
    state.trials.append(Trial(0, BASELINE, BASELINE, status="probed"))
    add(state, 70, 8, rgb_seq_length=8)
    facts = explain_knobs(state, FRAMES, None)[0].facts()
    assert (facts["around_baseline"], facts["leads"]) == (None, "pick")
    assert frames_table(state).rows[0][2] == "not trained"


def test_a_variant_that_keeps_the_window_is_preferred():
    state = new_sweep(sample_strategy="consecutive")
    add(state, 80, 32)
    add(state, 40, 7, rgb_seq_length=8)
    (unfair,) = explain_knobs(state, FRAMES, "32,8")
    assert unfair.lead.headline.endswith("window changed too, from 32 to 8 frames.")
    assert unfair.is_worth_measuring

    add(state, 75, 8, rgb_seq_length=8, sample_rate=4)
    (fair,) = explain_knobs(state, FRAMES, "32,8")
    change = fair.lead.facts()["change"]
    assert (change["metric_gain"], change["speedup"]) == pytest.approx((-0.05, 4))
    assert "window" not in fair.lead.headline


def test_an_ablation_moves_the_stride_with_the_frames():
    state = new_sweep(sample_strategy="consecutive", rgb_seq_length=8, sample_rate=4)
    knobs = {name: Knob(name, value, "") for name, value in state.spec.baseline.items()}
    prepared = SimpleNamespace(
        runner=SimpleNamespace(task=SimpleNamespace(all_knobs=knobs)),
        spec=state.spec,
        canonicalise=dict,
    )
    ablation = ablation_around(add(state, 80, 8), FRAMES, (3, 16, 32), prepared, Observer())
    strides = {variant.knobs[FRAMES]: variant.knobs["sample_rate"] for variant in ablation.variants}
    assert strides == {3: 4, 16: 2, 32: 1}


def test_every_clip_length_has_a_score_and_a_time(walked):
    table = frames_table(walked)
    assert [row[1] for row in table.rows] == ["0.550", "0.790", "0.800", "0.800"]
    assert [float(row[3].strip("~s")) for row in table.rows] == [3, 8, 16, 32]
    assert "baseline" in table.title and "3 epochs" in table.title


def test_a_sweep_of_other_knobs_has_no_table_of_frames():
    assert frames_table(Simulation("{size: [1, 2]}").state) is None


def test_a_card_has_both_sides(walked, tmp_path):
    cards = {card.knob: card for card in knob_cards(walked, pick_to_explain(walked), tmp_path)}
    lead, other = cards[FRAMES].lead, cards[FRAMES].other
    assert (lead.explanation.name, other.explanation.name) == ("baseline", "pick")
