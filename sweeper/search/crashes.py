"""Telling configurations that crash from a sweep in which everything does."""

import errno

from sweeper.config.command import NOTHING_READ
from sweeper.state.endings import fingerprint
from sweeper.state.events import RunEnded
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

_ALIKE = 3
_HOPELESS = 30


def ending_from_crashes(state: SweepState) -> RunEnded | None:
    """Gives up on the sweep if its latest crashes make going on pointless."""
    if not (cause := common_crash(state)):
        return None
    return RunEnded(ending="failing", detail=cause, reason=state.crashes[-1].reason)


def common_crash(state: SweepState) -> str | None:
    """The error that makes going on pointless, if there is one."""
    is_unread = state.crashes and state.crashes[-1].cause.startswith(NOTHING_READ)
    if (
        is_unread
        and state.crashes[-1].trial == BASELINE
        and not any(trial.curve for trial in state.trials)
    ):
        return state.crashes[-1].cause  # other knobs will not mend a pattern
    if state.crashes and _lacks_a_data_file(state, cause := state.crashes[-1].cause):
        return f"a file of the data is gone ({cause}). Put it back, and `sweeper resume`"
    if not _latest_are_alike(state):
        return None
    latest = state.crashes[-_ALIKE:]
    if len(state.crashes) >= _HOPELESS or any(crash.had_worked for crash in latest):
        return latest[-1].cause
    # Crashes come back in seconds and epochs in minutes, so wait for those that began earlier.
    if any(trial.curve for trial in state.trials) or any(
        job.trial < latest[-1].trial for job in state.jobs.values()
    ):
        return None
    are_probes = any(crash.kind in ("probe", "timing") for crash in latest)
    return None if are_probes and _sound_trials(state) else latest[-1].cause


def trial_to_recheck(state: SweepState) -> Trial | None:
    """After a run of like crashes, a trial that has worked. If it fails too, the machine or the
    data is at fault, and not the configurations."""
    if not _latest_are_alike(state) or len(state.crashes) - state.crashes_when_timed < _ALIKE:
        return None
    if any(job.kind == "probe" and state.trials[job.trial].readings for job in state.jobs.values()):
        return None  # one is under way
    idle = [trial for trial in _sound_trials(state) if trial.status != "running"]
    return min(idle, key=lambda trial: trial.epoch_time_s or 0, default=None)


def _lacks_a_data_file(state: SweepState, cause: str) -> bool:
    """Probes read few items and so still pass, while every training would crash."""
    data = state.spec.data
    folders = [it.parent if it.suffix else it for it in (data.path, data.named_as) if it]
    is_of_the_data = any(f"'{folder}/" in cause for folder in folders)
    return state.spec.command is None and is_of_the_data and f"[Errno {errno.ENOENT}]" in cause


def _latest_are_alike(state: SweepState) -> bool:
    latest = state.crashes[-_ALIKE:]
    kinds = {fingerprint(crash.cause) for crash in latest}
    return len(latest) == _ALIKE and len(kinds) == 1


def _sound_trials(state: SweepState) -> list[Trial]:
    return [
        trial
        for trial in state.trials
        if trial.readings and not (trial.has_failed or trial.cannot_be_timed or trial.was_dropped)
    ]
