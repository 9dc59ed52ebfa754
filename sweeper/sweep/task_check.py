"""Trying a user's task before its sweep starts, in a child, so that the driver starts no CUDA."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from sweeper.core.config import Config
from sweeper.core.errors import BadInputError
from sweeper.core.files import scratch_folder
from sweeper.core.knobs import format_knobs
from sweeper.core.ranks import RANKS_KNOB
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.lone_job import lone_job
from sweeper.sweep.observer import Observer
from sweeper.sweep.prober import Prober
from sweeper.training.dataset_task import DatasetTask

if TYPE_CHECKING:
    from sweeper.sweep.preparation import Prepared

_BUDGET_SHARE = 0.25
_LEAST_PATIENCE_S = 60.0
_ROWS = 4096  # enough for a batch, without storing a large index twice
# In a worker or another rank, a traceback would arrive as text, with our frames in it.
_IN_ONE_PROCESS = {"workers": 0, "compile": False, RANKS_KNOB: 1}


def check_task(prepared: "Prepared", clock: BudgetClock, observer: Observer) -> None:
    """Refuses a baseline that crashes. One that is short of memory, or slow, is a result."""
    if not isinstance(prepared.task, DatasetTask) or prepared.machines.address:
        return
    spec, hardware, data = prepared.spec, prepared.hardware, prepared.data
    knobs = prepared.settler.settle(spec.baseline | _IN_ONE_PROCESS)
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
    deadline = time.monotonic() + max(_LEAST_PATIENCE_S, _BUDGET_SHARE * clock.left_s)
    with scratch_folder() as scratch:
        job = lone_job(config, few, hardware, prepared.sites[""].cache, spec.limits, scratch)
        prober = Prober(job, observer)
        try:
            ended = prober.run("check", knobs, "Trying a step of the baseline", deadline).ended
        finally:
            prober.close()
        if ended.outcome != "crashed" or ended.may_be_transient:
            return
        shown = format_knobs(
            spec.baseline, [it.name for it in prepared.task.knobs] or ["batch_size"]
        )
        complaint = (
            job.complaint.read_text("utf-8")
            if job.complaint.exists()
            else f"the first step failed: {ended.cause}.{prober.last_lines()}"
        )
        raise BadInputError(f"with the baseline ({shown}), {complaint}")
