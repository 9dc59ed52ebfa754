"""sweeper's own search stage on a table, with a simulated clock."""

import heapq
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks.search.table import EPOCHS, WITHIN
from sweeper.base.record import updated
from sweeper.config.knobs import Knob, identity
from sweeper.config.spec import DataSummary, SweepSpec
from sweeper.search.costs import Costs
from sweeper.search.inheritance import Changes, Heir
from sweeper.search.job_request import JobRequest
from sweeper.search.schema import KnobSchema
from sweeper.search.searcher import SearchStage
from sweeper.search.stages import race
from sweeper.search.surrogate.acquisition import RunCosts, acquisition_values
from sweeper.search.surrogate.gaussian_process import Normal
from sweeper.state import events
from sweeper.state.hardware import Hardware
from sweeper.state.sweep import SweepState
from tests.support.simulation import make_epoch

PROBE_COST = 0.05  # of an epoch
PROBE_NOISE = 0.05


def _every_cost_alike(target, posterior, spent):
    """Epochs still count, but not how long they take."""
    total_s = spent.next_s + spent.rest_s
    shares = (it / total_s for it in (spent.probe_s, spent.next_s, spent.rest_s))
    log_time = Normal(posterior.log_time.mean, 0 * posterior.log_time.std)
    return acquisition_values(target, replace(posterior, log_time=log_time), RunCosts(*shares))


def _one_segment(costs, epoch_time_s, done, is_probed, segments=Costs.segments):
    _, spent = segments(costs, epoch_time_s, done, is_probed)
    return np.full(len(done), EPOCHS), RunCosts(
        spent.probe_s, spent.next_s + spent.rest_s, 0 * spent.rest_s
    )


ABLATIONS = {
    "no-probes": nullcontext,  # a configuration's time is first known from its first epoch
    "no-racing": lambda: patch.object(Costs, "segments", _one_segment),
    "no-costs": lambda: patch.object(race, acquisition_values.__name__, _every_cost_alike),
    "no-names": lambda: patch("sweeper.search.surrogate.features._name_features", lambda _: []),
    "sampler-random": nullcontext,
    "sampler-tpe": nullcontext,
}


def replay_sweeper(table, seed, ablation=None):
    """The (time, row) pairs of the runs that it trained to the end."""
    _, _, sampler = (ablation or "").partition("sampler-")
    with ABLATIONS.get(ablation, nullcontext)():
        return Replay(table, seed, sampler or "gain", ablation != "no-probes").run()


class Replay:
    def __init__(self, table, seed, sampler="gain", can_probe=True, slots=1, budget_s=None):
        self._can_probe, self._budget_s = can_probe, budget_s or table.budget_s
        self._table, self._rng = table, np.random.default_rng(seed)
        self._now_s, self._finished, self.state = 0.0, [], SweepState()
        self._due = []
        # Rows with the same knobs are one configuration to a sweep, which meets one of them.
        order = self._rng.permutation(len(table.rows))
        self._rows = {identity(table.rows[row]): row for row in order}
        knobs = {name: Knob(name, value, "") for name, value in table.rows[0].items()}
        self._schema = KnobSchema(knobs, listed=table.rows)
        self._record(events.SweepCreated(spec=_spec(table, seed, sampler)))
        hardware = Hardware(device="cpu", cpu_name="", slots=tuple((it,) for it in range(slots)))
        self._record(events.RunStarted(hardware=hardware, budget_s=self._budget_s))
        self._record(events.StageStarted(stage="search"))

    def after(self, earlier):
        """Starts from an earlier replay's state, as `--from` does."""
        # A sweep's first trial is its baseline, which a table lacks.
        spec = self.state.spec = updated(self.state.spec, baseline=earlier.trials[0].knobs)
        self._record(Heir(earlier, spec, self._schema, Changes(), {}).inherit("earlier")[0])
        return self

    def run(self):
        state, searcher = self.state, SearchStage(self.state, self._schema, has_baseline=False)
        while not state.ended and (self._now_s < self._budget_s or self._due):
            may_start = len(state.jobs) < state.slot_count and self._now_s < self._budget_s
            decision = searcher.decide(state, self._budget_s - self._now_s) if may_start else None
            if isinstance(decision, JobRequest):
                self._start(decision)
            elif decision and not (isinstance(decision, events.RunEnded) and self._due):
                self._record(decision)
            else:
                self._advance()
        return self._finished

    def _advance(self):
        self._now_s, _, _, event, request = heapq.heappop(self._due)
        self._record(event)
        if isinstance(event, events.JobEnded) and request.last_epoch == EPOCHS:
            row = self._rows[identity(self.state.trials[request.trial].knobs)]
            self._finished.append((self._now_s, row))
        if isinstance(event, events.JobEnded) and request.kind == "probe" and not self._can_probe:
            self._start(JobRequest(request.trial, "train", last_epoch=1))

    def _start(self, request):
        job = self.state.job_count
        self._record(request.started_as(job))
        for step, (at_s, event) in enumerate(self._events(job, request)):
            heapq.heappush(self._due, (at_s, job, step, event, request))

    def _events(self, job, request):
        trial, at_s = self.state.trials[request.trial], self._now_s
        row = self._rows[identity(trial.knobs)]
        seconds = self._table.seconds[row]
        if request.kind == "probe":
            at_s += PROBE_COST * seconds.mean() if self._can_probe else 0
            time_s = seconds.mean() * np.exp(self._rng.normal(0, PROBE_NOISE))
            timing = events.Timing(
                epoch_time_s=time_s, val_time_s=0, startup_s=0, is_whole_pass=False
            )
            yield at_s, events.JobTimed(job=job, timing=timing, device_name="")
        for number in range(len(trial.curve) + 1, (request.last_epoch or 0) + 1):
            at_s += seconds[number - 1]
            metric = self._table.metrics[row, number - 1]
            epoch = make_epoch(number, metric, seconds[number - 1], is_steady=number > 1)
            yield at_s, events.EpochFinished(job=job, epoch=epoch, device_name="")
        yield at_s, events.JobEnded(job=job, outcome="done", busy_s=at_s - self._now_s)

    def _record(self, event):
        self.state.apply(events.Entry(at=self._now_s, elapsed_s=self._now_s, event=event))


def _spec(table, seed, sampler):
    sizes = {"train": 1, "val": 1, "train_by_class": (1,), "val_by_class": (1,)}
    data = DataSummary(path=None, layout="", classes=(), chance=None, fingerprint="", **sizes)
    return SweepSpec(
        id="",
        task=table.name,
        metric_name="metric",
        data=data,
        space=table.space,
        baseline=table.rows[0],  # never run: a table has no baseline
        epochs=EPOCHS,
        seed=seed,
        within=WITHIN,
        sampler=sampler,
        weights={},
        versions={},
    )
