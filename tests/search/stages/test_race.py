import math
from collections import Counter

import numpy as np
import pytest

from sweeper.base.record import updated
from sweeper.config.options import Limits
from sweeper.config.space import Choice
from sweeper.search.job_request import JobRequest
from sweeper.search.searcher import SearchStage
from sweeper.search.surrogate.acquisition import (
    Posterior,
    RunCosts,
    Staircase,
    Target,
    acquisition_values,
)
from sweeper.search.surrogate.features import Encoder
from sweeper.search.surrogate.gaussian_process import Normal, squared_distances
from sweeper.search.surrogate.observations import scored_curve
from sweeper.state import events
from sweeper.state.front import default_pick, front_of, points_of
from tests.support.simulation import Simulation, Truth, usual_truth

EPOCHS = 8
SPACE = "{size: [1, 2, 4, 8], lr: {low: 1e-4, high: 1, log: true}, backbone: [a, b, c]}"


def learning(knobs):
    final = (1 - 0.4 / knobs["size"]) * math.exp(-(math.log10(knobs["lr"] / 0.01) ** 2))
    curve = tuple(final * (1 - 0.5**epoch) for epoch in range(1, EPOCHS))
    return Truth(10 * knobs["size"], final, curve=curve)


def race(truth=learning, space=SPACE, **options):
    sweep = Simulation(space, **{"budget_s": 2000, "epochs": EPOCHS, "sizes": (10, 5000)} | options)
    sweep.run(truth)
    return sweep


def test_poor_trials_are_left_early_and_never_stand_on_the_front():
    state = race(baseline={"lr": 1.0}).state
    stopped = [trial for trial in state.trials if trial.status == "stopped"]
    assert len(stopped) >= 5
    assert all(trial.metric is None and len(trial.curve) < EPOCHS for trial in stopped)
    assert {trial.status for trial in state.trials} <= {"complete", "stopped", "probed"}
    assert front_of(points_of(state.trials))[-1].metric > 0.85
    assert sum(not trial.was_dropped for trial in stopped) <= 3, "each keeps a checkpoint"


def test_a_slow_starter_comes_back():
    def truth(knobs):
        if knobs["frames"] == 7:
            return Truth(10, 0.9, curve=(0.3, 0.4, 0.55, 0.7, 0.8, 0.85, 0.9))
        level = 0.5 + 0.08 * math.sin(9 * knobs["frames"])
        return Truth(10, level, curve=tuple(level - 0.15 / epoch for epoch in range(1, EPOCHS)))

    sweep = race(truth, "{frames: {low: 1, high: 12}}", slots=1, budget_s=900)
    (best,) = front_of(points_of(sweep.state.trials))
    order = [job.trial for job in sweep.events(events.JobStarted) if job.kind == "train"]
    own = [place for place, trial in enumerate(order) if trial == best.trial.number]
    assert best.metric == 0.9
    assert own[-1] - own[0] >= len(own), "others ran in between"


def test_trials_are_not_switched_where_that_costs_more_than_epochs():
    sweep = race(lambda knobs: Truth(0.05, learning(knobs).metric), budget_s=15)
    segments = Counter(job.trial for job in sweep.events(events.JobStarted) if job.kind == "train")
    assert set(segments.values()) == {1}


@pytest.mark.parametrize("sampler", ["tpe", "gp", "random", "grid"])
def test_optunas_samplers_are_raced_too(sampler):
    def truth(knobs):
        return Truth(1e5, 1) if knobs["size"] == 8 else learning(knobs)

    state = race(truth, sampler=sampler, budget_s=700, trials=16).state
    assert any(0 < len(trial.curve) < EPOCHS for trial in state.trials)
    assert len(points_of(state.trials)) >= 3
    assert len({str(trial.knobs) for trial in state.trials}) == len(state.trials)
    if sampler == "grid":
        assert {trial.knobs["lr"] for trial in state.trials} <= {1e-4, 1e-3, 1e-2, 0.1, 1}


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["gain", "random"])
def test_what_clearly_cannot_fit_is_not_even_probed(sampler):
    def truth(knobs):
        ram_bytes = knobs["frames"] * 2**20
        return Truth(3 * knobs["size"], learning(knobs).metric, ram_bytes)

    space = "{frames: {low: 1, high: 40}, size: [1, 2, 4, 3000, 9000], lr: [0.003, 0.01, 0.03]}"
    limits = Limits(max_ram_bytes=20 * 2**20)
    state = race(truth, space, sampler=sampler, limits=limits, budget_s=800).state
    later = state.trials[10:]
    assert len(later) >= 15
    assert sum(it.knobs["size"] > 4 or it.has_failed for it in later) <= 0.15 * len(later)


class RaceAlone:
    """A planner that only races, after training the configurations that a walk would have."""

    def __init__(self, sweep, walked, race_s):
        self._searcher = SearchStage(sweep.state, sweep.schema, has_baseline=False)
        self._walked = [sweep.state.spec.baseline | knobs for knobs in walked]
        self._race_s, self.ends_s = race_s, None

    def decide(self, state, _):
        if state.stage != "search":
            return events.StageStarted(stage="search")
        if self.ends_s is None:
            if state.jobs:
                return None
            if state.trials and (last := state.trials[-1]).status != "complete":
                if not last.last_timing:
                    return JobRequest(last.number, "probe", measure_s=1)
                return JobRequest(last.number, "train", last_epoch=state.epochs)
            if len(state.trials) < len(self._walked):
                knobs = self._walked[len(state.trials)]
                return events.TrialProposed(trial=len(state.trials), knobs=knobs, drawn=knobs)
            self.ends_s = state.elapsed_s + self._race_s
        decision = self._searcher.decide(state, self.ends_s - state.elapsed_s)
        return None if isinstance(decision, events.RunEnded) and state.jobs else decision


WALKED_SPACE = """{frames: [2, 4, 8, 16], size: [1, 2, 4], backbone: [a, b],
                   lr: {low: 1e-4, high: 1, log: true}}"""
BASELINE = {"frames": 16, "size": 4, "backbone": "a", "lr": 0.01}
WALK = [{}, {"frames": 8}, {"frames": 4}, {"frames": 2}, {"size": 2}, {"size": 1}]


def race_after_a_walk(final_score, race_s, seed=0, slots=2):
    """The baseline takes 512 s to train. Gives the state, and when the race had to end."""

    def truth(knobs):
        final = final_score(knobs)
        curve = tuple(final * (1 - 0.6**epoch) for epoch in range(1, EPOCHS))
        return Truth(knobs["frames"] * knobs["size"], final, curve=curve, seed_noise=0.005)

    options = {"epochs": EPOCHS, "sizes": (10, 2000), "baseline": BASELINE, "speed_knobs": ()}
    sweep = Simulation(WALKED_SPACE, budget_s=1e4, seed=seed, slots=slots, **options)
    planner = RaceAlone(sweep, WALK, race_s)
    return sweep.run(truth, planner=planner), planner.ends_s


def plain_score(knobs, best_lr=0.01):
    lr_loss = 0.1 * math.log10(knobs["lr"] / best_lr) ** 2
    return max(0.1, 0.8 - 0.4 / knobs["frames"] - 0.15 / knobs["size"] - lr_loss)


WINNERS = {
    "a switch": lambda knobs: plain_score(knobs) + 0.12 * (knobs["backbone"] == "b"),
    "another lr": lambda knobs: plain_score(knobs, best_lr=0.15),
    "a tiny model": lambda knobs: (
        plain_score(knobs)
        + 0.4 * (knobs["frames"] * knobs["size"] <= 4 and knobs["backbone"] == "b")
    ),
}


@pytest.mark.parametrize("winner", WINNERS)
def test_a_short_race_improves_on_the_walk_and_ends_in_time(winner):
    state, ends_s = race_after_a_walk(WINNERS[winner], race_s=500)
    walked, raced = points_of(state.trials[: len(WALK)]), points_of(state.trials[len(WALK) :])
    assert max(point.metric for point in raced) > max(point.metric for point in walked) + 0.04
    assert state.elapsed_s <= ends_s


def test_no_family_and_no_size_takes_over_the_race():
    def smallest_wins(knobs):
        return (
            plain_score(knobs | {"frames": 16, "size": 4}) + 0.2 / knobs["frames"] / knobs["size"]
        )

    state, _ = race_after_a_walk(smallest_wins, race_s=250)
    trained = [trial.knobs for trial in state.trials if trial.curve]
    families = Counter((knobs["frames"], knobs["size"], knobs["backbone"]) for knobs in trained)
    finished = [point.trial.knobs for point in points_of(state.trials)]
    sizes = Counter((knobs["frames"], knobs["size"]) for knobs in finished)
    assert max(families.values()) == 3
    assert 0 < sizes[2, 1] <= 0.4 * len(finished)


def test_the_scores_of_epochs_that_were_not_validated_change_nothing():
    def raced(meaningless):
        sweep = Simulation(SPACE, budget_s=600, epochs=EPOCHS, speed_knobs=())
        record = sweep.record

        def record_unscored(event):
            if isinstance(event, events.EpochFinished) and event.epoch.number not in (3, EPOCHS):
                epoch = updated(event.epoch, is_scored=False, metric=meaningless)
                event = updated(event, epoch=epoch)
            record(event)

        sweep.record = record_unscored
        state = sweep.run(learning, planner=RaceAlone(sweep, [], race_s=600))
        return [(trial.knobs, scored_curve(state, trial)) for trial in state.trials]

    trials = raced(0.0)
    assert trials == raced(99.0)
    assert any(list(curve) == [3, EPOCHS] for _, curve in trials)


def rate(mean=0.5, spread=0.1, news=0.0, log_time=0.0, next_s=1.0, rest_s=9.0, **target):
    front = Staircase.of(np.array([0.0]), np.array([0.5]), floor=0.0, slowest=2.0)
    score, time = (Normal(np.array([a]), np.array([b])) for a, b in ((mean, spread), (log_time, 0)))
    work = RunCosts(np.zeros(1), np.array([next_s]), np.array([rest_s]))
    return acquisition_values(
        Target(front, **target), Posterior(score, np.array([news]), time), work
    )[0]


def test_the_rate_is_expected_hypervolume_over_seconds():
    assert rate() == pytest.approx(2 * 0.1 / math.sqrt(2 * math.pi) / 10)
    assert rate(mean=0.3, spread=1e-3, log_time=-1) == pytest.approx(0.3 * 1 / 10)
    assert rate(log_time=3) == 0


def test_a_higher_score_is_worth_the_same_at_any_epoch_time():
    pick = {"front_weight": 0, "bar": 0.5}
    assert rate(**pick) == pytest.approx(0.1 / math.sqrt(2 * math.pi) / 10)
    assert rate(log_time=-3, **pick) == rate(log_time=3, **pick) == rate(**pick)


def test_speed_is_worth_something_only_within_the_margin():
    pick = {"front_weight": 0, "least_score": 0.49, "pick_log_time": 0, "speed_weight": 0.01}
    assert rate(mean=0.495, spread=1e-4, log_time=-2, **pick) == pytest.approx(0.01 * 2 / 10)
    assert rate(mean=0.48, spread=1e-4, log_time=-2, **pick) == 0
    assert rate(mean=0.495, spread=1e-4, log_time=1, **pick) == 0


def test_a_cheap_look_that_tells_much_is_worth_more():
    assert rate(news=0.09) > 1.5 * rate(news=0.09, next_s=10, rest_s=0)


def test_names_that_share_words_and_sizes_lie_closer():
    names = ("resnet18", "resnet34", "resnet152", "vit_base", "vit_small")
    rows = Encoder({"net": Choice(values=names)}).encode([{"net": name} for name in names])
    distances = squared_distances(rows[:1], rows)[0]
    assert pytest.approx(distances[0], abs=1e-9) == 0
    assert distances[1] < distances[2] < distances[3]


def test_a_loss_is_searched_as_its_mirror_image():
    def run(sign, goal):
        def truth(knobs):
            usual = usual_truth(knobs)
            return Truth(usual.epoch_time_s, sign * usual.metric)

        knobs = "{frames: [1, 2, 4, 8, 16], size: [1, 2, 3]}"
        state = Simulation(knobs, budget_s=120, goal=goal, fresh_seeds=2, within=0).run(truth)
        return [(it.knobs, it.status, len(it.confirmed)) for it in state.trials], default_pick(
            state
        )

    (trials, pick), (mirrored, their_pick) = run(1, "maximize"), run(-1, "minimize")
    assert (mirrored, their_pick.metric) == (trials, -pick.metric)
