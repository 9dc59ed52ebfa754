"""How long the search takes to decide, as trials add up. Trainings are simulated."""

import json
import math
import random
import statistics
import sys
import time

from threadpoolctl import threadpool_limits

from sweeper.search.planner import Planner
from sweeper.state import events
from tests.support.simulation import Simulation, Truth, make_epoch

SPACE = """{frames: {low: 1, high: 64}, size: {low: 1, high: 64}, backbone: [a, b, c, d],
            lr: {low: 1e-4, high: 1, log: true}}"""
SIZES = (200, 2000)
DECISIONS = 150


def truth(knobs):
    work = knobs["frames"] * knobs["size"]
    return Truth(work, (1 - 0.8 / work**0.5) * math.exp(-(math.log10(knobs["lr"] / 0.01) ** 2) / 4))


def with_trials(count):
    sweep, rng = Simulation(SPACE, budget_s=1e7), random.Random(0)
    sweep.run(truth, until_s=100)
    sweep.record(events.RunStarted(hardware=sweep.state.hardware, budget_s=1e7))
    state = sweep.state
    while (number := len(state.trials)) < count:
        knobs, job = state.spec.space.draw(rng), state.job_count
        facts = truth(knobs)
        timing = events.Timing(
            epoch_time_s=facts.epoch_time_s, val_time_s=0, startup_s=0, is_whole_pass=False
        )
        sweep.record(events.TrialProposed(trial=number, knobs=knobs, drawn=knobs))
        sweep.record(events.JobStarted(job=job, trial=number, kind="train"))
        sweep.record(events.JobTimed(job=job, timing=timing, device_name="cpu"))
        for epoch in range(1, state.epochs + 1):
            result = make_epoch(epoch, facts.metric + rng.gauss(0, 0.02), facts.epoch_time_s)
            sweep.record(events.EpochFinished(job=job, epoch=result, device_name="cpu"))
        sweep.record(events.JobEnded(job=job, outcome="done", busy_s=facts.epoch_time_s))
    return sweep


class TimedPlanner(Planner):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.times_s = []

    def decide(self, state, left_s):
        if len(self.times_s) == DECISIONS:
            return events.RunEnded(ending="stopped")
        started = time.perf_counter()
        decision = super().decide(state, left_s)
        if isinstance(decision, events.TrialProposed) or getattr(decision, "kind", "") == "train":
            self.times_s.append(time.perf_counter() - started)
        return decision


def main():
    figures = {}
    for count in SIZES:
        sweep = with_trials(count)
        planner = TimedPlanner(sweep.state, sweep.schema)
        with threadpool_limits(1):
            sweep.run(truth, planner=planner)
        figures[count] = {
            "mean_s": statistics.fmean(planner.times_s),
            "longest_s": max(planner.times_s),
        }
    few, many = figures.values()
    growth = many["mean_s"] / few["mean_s"]
    print(json.dumps(figures | {"growth": growth}, indent=2))
    return few["longest_s"] >= 1 or growth > SIZES[1] / SIZES[0]


if __name__ == "__main__":
    sys.exit(main())
