"""Sweeps that a test writes run by run, with scores by validation item. No planner takes part."""

import numpy as np

from sweeper.base.record import updated
from sweeper.config.plan import Fidelity, Plan, Portions
from sweeper.config.space import Choice
from sweeper.state import events
from tests.support.simulation import Simulation, make_epoch

TRAIN_ITEMS, HIGHER_SEED = 1000, 2000
HARDNESS_NOISE = 15  # in items


class Scripted:
    """Trials train on 15% of the data for 12 epochs. The first is the baseline."""

    def __init__(self, space="{frames: [3, 8, 16, 32]}", items=200, batch_sizes=(32,), **spec):
        self._items = items
        options = {"epochs": 12, "fresh_seeds": 3, "baseline": {"frames": 32}} | spec
        self._simulation = Simulation(space, slots=1, sizes=(TRAIN_ITEMS, items), **options)
        self.state, self.record = self._simulation.state, self._simulation.record
        self.entries = self._simulation.entries
        self.state.spec.space.domains["batch_size"] = Choice(values=batch_sizes)
        self.state.spec.baseline["batch_size"] = batch_sizes[-1]
        self.plan()

    def plan(self, **changes):
        fields = {"portions": Portions(train=0.15), "train_items": 150, "val_items": self._items}
        fields |= {"usual_epoch_time_s": 10, "expected_trials": 10, "reserve_s": 0}
        self.record(events.BudgetPlanned(plan=Plan(**fields | changes)))

    def trial(self, time_s, score=None, seeds=0, curve=None, **knobs):
        """Times it. With a `score` it is trained, and again on as many fresh `seeds`.

        `curve` gives the scores of the earlier epochs that are validated, by their numbers.
        """
        number, knobs = len(self.state.trials), self.state.spec.baseline | knobs
        self.record(events.TrialProposed(trial=number, knobs=knobs, drawn=knobs))
        self.time(number, time_s, "probe" if score is None else "timing")
        if score is not None:
            self.train(number, score, curve=curve)
        for seed in range(seeds):
            self.train(number, score, 1000 + seed)
        return number

    def time(self, number, time_s, kind="timing"):
        timing = events.Timing(epoch_time_s=time_s, val_time_s=0, startup_s=0, is_whole_pass=True)
        job = self._start(number, kind)
        self.record(events.JobTimed(job=job, timing=timing, device_name="cpu"))
        self.record(events.JobEnded(job=job, outcome="done"))

    def train(self, number, score, seed=None, curve=None):
        """Items are right from the easiest on, but each trial finds other ones a little harder."""
        own = np.random.default_rng(number).normal(0, HARDNESS_NOISE, self._items)
        hardness = np.arange(self._items) + own
        is_right = hardness.argsort().argsort() < round(score * self._items)
        result = events.Score(metric=is_right.mean(), groups=tuple(map(float, is_right)))
        job = self._start(number, "train" if seed is None else "retrain", seed)
        epochs = self.state.fidelity_of(seed).epochs
        scores = dict.fromkeys(range(1, epochs), score) if curve is None else curve
        is_confirming = seed is not None or number == self.state.plan.anchor or number == 0
        for at in range(1, epochs + 1):
            fields = {"is_scored": at in scores}
            if at == epochs:
                fields = {"metric": result.metric, "groups": result.groups}
                fields["score"] = result if is_confirming else None
            epoch = updated(make_epoch(at, scores.get(at, 0), 1.0, False), **fields)
            self.record(events.EpochFinished(job=job, epoch=epoch, device_name="cpu"))
        self.record(events.JobEnded(job=job, outcome="done"))

    def raise_fidelity(self, scores):
        """Runs the trials that `scores` names on 60% of the data for 24 epochs."""
        fidelity = Fidelity(portions=Portions(train=0.6), train_items=600, epochs=24)
        raised = events.FidelityRaised(fidelity=fidelity, finalists=(*scores,), seed=HIGHER_SEED)
        self.record(raised)
        for number, score in scores.items():
            self.train(number, score, HIGHER_SEED)

    def end(self):
        self.record(events.RunEnded(ending="budget"))
        return self.state

    def _start(self, number, kind, seed=None):
        job = self.state.job_count
        self.record(events.JobStarted(job=job, trial=number, kind=kind, seed=seed))
        return job
