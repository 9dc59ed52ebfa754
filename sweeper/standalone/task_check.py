"""Trying a step of a user's task in a child, so that a fault in their code is told as theirs."""

import time
from dataclasses import replace

from sweeper.base.errors import BadInputError
from sweeper.config.config_file import Config
from sweeper.config.knobs import KnobValues, format_knobs
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.spec import SweepSpec
from sweeper.standalone.lone_jobs import JobResult, LoneJobs, lone_jobs
from sweeper.state.hardware import Hardware
from sweeper.training.custom.dataset_task import DatasetTask
from sweeper.workload.loading import own_loop
from sweeper.workload.loop_runner import LoopRunner
from sweeper.workload.observer import Observer
from sweeper.workload.runner import Runner

_BUDGET_SHARE = 0.25
_LEAST_PATIENCE_S = 60.0
_ROWS = 4096  # enough for a batch, without storing a large index twice
# In a worker or another rank, a traceback would arrive as text, with our frames in it.
_IN_ONE_PROCESS = {"workers": 0, "compile": False, RANKS_KNOB: 1}


def check_task(
    runner: Runner, spec: SweepSpec, hardware: Hardware, budget_left_s: float, observer: Observer
) -> None:
    """Refuse a user's baseline that crashes. One that is short of memory, or slow, is a result."""
    if not isinstance(runner.task, DatasetTask):
        return
    knobs = runner.canonicalise(spec.baseline | _IN_ONE_PROCESS, hardware.device)
    config = Config(
        task=spec.task,
        data=spec.data.path,
        epochs=spec.epochs,
        seed=spec.seed,
        split_seed=spec.seed,
        cores=None,
        cache=spec.cache,
        knobs=knobs,
    )
    data = own_loop(runner).data
    # From all over the set: a sorted set's first batch would hold a single class.
    val = data.val[:: max(1, len(data.val) // max(int(knobs["batch_size"]), 8))]
    few = replace(data, train=data.train[:: max(1, len(data.train) // _ROWS)], val=val)
    with lone_jobs(LoopRunner(runner.task, few), config, hardware, spec.limits, observer) as jobs:
        patience_s = max(_LEAST_PATIENCE_S, _BUDGET_SHARE * budget_left_s)
        _refuse_crash(jobs, knobs, "the baseline", patience_s)


def refuse_if_broken(jobs: LoneJobs, knobs: KnobValues, failed: JobResult) -> None:
    """After a job has failed, raise bad input if a fault in the user's code is why."""
    if isinstance(jobs.runner.task, DatasetTask) and failed.ended.outcome == "crashed":
        _refuse_crash(jobs, knobs | _IN_ONE_PROCESS, "this configuration", _LEAST_PATIENCE_S)


def _refuse_crash(jobs: LoneJobs, knobs: KnobValues, name: str, patience_s: float) -> None:
    deadline = time.monotonic() + patience_s
    ended = jobs.measure("check", knobs, f"Trying a step of {name}", deadline).ended
    if ended.outcome == "crashed" and not ended.may_be_transient:
        shown = format_knobs(knobs, [it.name for it in jobs.runner.task.knobs] or ["batch_size"])
        told = f"the first step failed: {ended.cause}.{jobs.last_lines()}"
        if jobs.job.complaint.exists():
            told = jobs.job.complaint.read_text("utf-8") or told
        raise BadInputError(f"with {name} ({shown}), {told}")
