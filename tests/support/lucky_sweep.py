"""A sweep whose first runs give another front, and another pick, than its report."""

from sweeper.state import events
from sweeper.store.folder import SweepFolder
from sweeper.store.journal import Journal
from tests.support.scripted import Scripted

PICK, FAST, LUCKY, UNCONFIRMED, STOPPED, FAILED, PROBED = range(1, 8)


def lucky_sweep(first=0.95, confirmed=0.8, probed=2, **spec):
    """With a scored baseline and a trial of each other kind. The scores given are the pick's."""
    sweep = Scripted("{frames: [3, 8, 16, 32], size: {low: 1, high: 999}}", **spec)
    sweep.trial(160, confirmed - 0.01, seeds=3)
    trials = [(40, first, confirmed, 8), (10, 0.5, 0.5, 3), (20, 0.9, 0.45, 3)]
    for time_s, first_score, later_score, frames in trials:
        number = sweep.trial(time_s, first_score, frames=frames, size=time_s)
        for seed in range(1000, 1003):
            sweep.train(number, later_score, seed)
    sweep.trial(30, 0.86, frames=16)
    job = _start(sweep, sweep.trial(60, frames=16, size=60))
    sweep.record(
        events.EpochFinished(job=job, epoch=sweep.state.trials[0].curve[0], device_name="")
    )
    sweep.record(events.JobEnded(job=job, outcome="done"))
    job = _start(sweep, sweep.trial(90, size=90))
    sweep.record(events.JobEnded(job=job, outcome="host_oom"))
    for size in range(100, 100 + probed):
        sweep.trial(size, size=size)
    return sweep


def store_sweep(sweep, path):
    """End it, and write its journal."""
    sweep.end()
    folder = SweepFolder(path)
    folder.logs.mkdir(parents=True)
    Journal(folder.journal).create(sweep.entries)
    return folder


def _start(sweep, number):
    job = sweep.state.job_count
    sweep.record(events.JobStarted(job=job, trial=number, kind="train"))
    return job
