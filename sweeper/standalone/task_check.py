"""Trying a step of a user's task in a child, so that the driver starts no CUDA."""

import time
from contextlib import closing
from dataclasses import replace
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.files import scratch_folder
from sweeper.config.config_file import Config
from sweeper.config.knobs import KnobValues, format_knobs
from sweeper.config.loading import CacheAccess
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.spec import SweepSpec
from sweeper.data.index import DataIndex
from sweeper.standalone.lone_job import lone_job
from sweeper.standalone.prober import Probed, Prober
from sweeper.state.hardware import Hardware
from sweeper.training.custom.dataset_task import DatasetTask
from sweeper.training.sweepable import AnySweepable
from sweeper.workload.observer import Observer
from sweeper.workload.space import Canonicaliser

_BUDGET_SHARE = 0.25
_LEAST_PATIENCE_S = 60.0
_ROWS = 4096  # enough for a batch, without storing a large index twice
# In a worker or another rank, a traceback would arrive as text, with our frames in it.
_IN_ONE_PROCESS = {"workers": 0, "compile": False, RANKS_KNOB: 1}


def check_task(
    task: AnySweepable,
    spec: SweepSpec,
    data: DataIndex[Any],
    hardware: Hardware,
    cache: CacheAccess,
    budget_left_s: float,
    observer: Observer,
) -> None:
    """Refuses a baseline that crashes. One that is short of memory, or slow, is a result."""
    if not isinstance(task, DatasetTask):
        return
    knobs = Canonicaliser(task, data, hardware.device).canonicalise(spec.baseline | _IN_ONE_PROCESS)
    config = Config(
        task=spec.task,
        data=spec.data.path,
        epochs=spec.epochs,
        seed=spec.seed,
        split_seed=spec.seed,
        cores=None,
        knobs=knobs,
    )
    # From all over the set: a sorted set's first batch would hold a single class.
    val = data.val[:: max(1, len(data.val) // max(int(knobs["batch_size"]), 8))]
    few = replace(data, train=data.train[:: max(1, len(data.train) // _ROWS)], val=val)
    with scratch_folder() as scratch:
        job = lone_job(config, few, hardware, cache, spec.limits, scratch)
        with closing(Prober(job, observer)) as prober:
            patience_s = max(_LEAST_PATIENCE_S, _BUDGET_SHARE * budget_left_s)
            _refuse_crash(task, knobs, "the baseline", prober, patience_s)


def refuse_if_broken(task: AnySweepable, knobs: KnobValues, failed: Probed, prober: Prober) -> None:
    """After a job has failed: if a fault in the user's code is why, that is bad input."""
    if isinstance(task, DatasetTask) and failed.ended.outcome == "crashed":
        _refuse_crash(task, knobs | _IN_ONE_PROCESS, "this configuration", prober)


def _refuse_crash(
    task: DatasetTask,
    knobs: KnobValues,
    name: str,
    prober: Prober,
    patience_s: float = _LEAST_PATIENCE_S,
) -> None:
    deadline = time.monotonic() + patience_s
    ended = prober.run("check", knobs, f"Trying a step of {name}", deadline).ended
    if ended.outcome == "crashed" and not ended.may_be_transient:
        shown = format_knobs(knobs, [it.name for it in task.knobs] or ["batch_size"])
        told = prober.complaint() or f"the first step failed: {ended.cause}.{prober.last_lines()}"
        raise BadInputError(f"with {name} ({shown}), {told}")
