"""Sweeps whose trials are given, to see what is said of them without the search's own choices."""

import itertools
import math
import random

from sweeper.search.job_request import JobRequest
from sweeper.state import events
from tests.support.simulation import Simulation, Truth, usual_truth

SPACE = "{frames: [3, 8, 32], size: [1, 2, 4], lr: {low: 1e-4, high: 1e-1, log: true}}"
SCORE_OF_FRAMES = {3: 0.5, 8: 0.7, 32: 0.75}


class Listed:
    """In place of the planner: probes each of `trials`, and trains those that can be."""

    def __init__(self, trials, stop_every=0):
        self._trials, self._stop_every = trials, stop_every

    def decide(self, state, left_s):
        last = state.trials[-1] if state.trials else None
        if last and not last.measurements and not last.has_failed:
            return JobRequest(last.number, "probe", 1.0)
        if last and last.status == "probed":
            is_cut = self._stop_every and last.number % self._stop_every == 1
            return JobRequest(last.number, "train", last_epoch=1 if is_cut else state.epochs)
        if len(state.trials) == len(self._trials):
            return events.RunEnded(ending="trials")
        knobs = state.spec.baseline | self._trials[len(state.trials)]
        return events.TrialProposed(trial=len(state.trials), knobs=knobs, drawn=knobs)


def listed_sweep(trials, truth=usual_truth, space=SPACE, stop_every=0, **options):
    """The first of `trials` is the baseline."""
    simulation = Simulation(space, slots=1, baseline=trials[0], **{"budget_s": 1e6} | options)
    simulation.record(events.StageStarted(stage="search"))
    simulation.run(truth, planner=Listed(trials, stop_every))
    return simulation


def drawn(count, seed=0):
    rng, frames = random.Random(seed), itertools.cycle((32, 8, 3))
    return [
        {"frames": next(frames), "size": rng.choice((1, 2, 4)), "lr": 10 ** rng.uniform(-4, -1)}
        for _ in range(count)
    ]


def noisy_truth(knobs):
    """An epoch takes as long as it has pixels. 8 frames score 0.05 less than 32."""
    score = SCORE_OF_FRAMES[knobs["frames"]] + 0.04 * math.log2(knobs["size"])
    noise = random.Random(str(knobs)).lognormvariate(0, 0.05)
    time_s = noise * knobs["frames"] * knobs["size"]
    curve = (0.6 * score, 0.9 * score)
    return Truth(time_s, score, int(time_s * 2**24), curve=curve, seed_noise=0.02)


def troubled_truth(knobs):
    """It diverges at a high rate, and the largest configurations do not fit."""
    truth = noisy_truth(knobs)
    if knobs["lr"] > 0.05:
        truth.failure, truth.passes_probes = "diverged", True
    elif (knobs["frames"], knobs["size"]) == (32, 4) and knobs["lr"] < 0.001:
        truth.failure = "host_oom"
    return truth
