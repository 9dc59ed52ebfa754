"""Tells configurations that crash from a sweep in which everything does."""

from sweeper.state.endings import fingerprint
from sweeper.state.events import RunEnded
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

_ALIKE = 3
_HOPELESS = 30


def ending_from_crashes(state: SweepState) -> RunEnded | None:
    """Gives up on the sweep if its latest crashes make going on pointless."""
    if not state.crashes:
        return None
    crash = state.crashes[-1]
    if _is_data_file(state, crash.missing_file):
        detail = f"a file of the data is gone ({crash.cause}). Put it back, and `sweeper resume`"
        return RunEnded(ending="failing", detail=detail)
    is_unread = crash.reason == "no_result" and crash.trial == BASELINE
    # Other knobs will not mend a pattern that has never matched.
    if (is_unread and not any(trial.curve for trial in state.trials)) or _is_hopeless(state):
        return RunEnded(ending="failing", detail=crash.cause, reason=crash.reason)
    return None


def _is_hopeless(state: SweepState) -> bool:
    if not _latest_are_alike(state):
        return False
    latest = state.crashes[-_ALIKE:]
    if len(state.crashes) >= _HOPELESS or any(crash.had_worked for crash in latest):
        return True
    # Crashes come back in seconds and epochs in minutes, so wait for those that began earlier.
    has_earlier_job = any(job.trial < latest[-1].trial for job in state.jobs.values())
    if has_earlier_job or any(trial.curve for trial in state.trials):
        return False
    are_probes = any(crash.kind in ("probe", "timing") for crash in latest)
    return not (are_probes and _sound_trials(state))


def trial_to_recheck(state: SweepState) -> Trial | None:
    """After a run of like crashes, a trial that has worked. If it fails too, the machine or the
    data is at fault, and not the configurations."""
    if not _latest_are_alike(state) or len(state.crashes) - state.crashes_when_timed < _ALIKE:
        return None
    if any(
        job.kind == "probe" and state.trials[job.trial].measurements for job in state.jobs.values()
    ):
        return None  # one is under way
    idle = [trial for trial in _sound_trials(state) if trial.status != "running"]
    return min(idle, key=lambda trial: trial.epoch_time_s or 0, default=None)


def _is_data_file(state: SweepState, path: str) -> bool:
    """Probes read few items and so still pass, while every training would crash."""
    data = state.spec.data
    folders = [it.parent if it.suffix else it for it in (data.path, data.named_as) if it]
    return state.spec.traits.controls_loader and any(path.startswith(f"{it}/") for it in folders)


def _latest_are_alike(state: SweepState) -> bool:
    latest = state.crashes[-_ALIKE:]
    kinds = {(crash.reason, fingerprint(crash.cause)) for crash in latest}
    return len(latest) == _ALIKE and len(kinds) == 1


def _sound_trials(state: SweepState) -> list[Trial]:
    timed = (trial for trial in state.trials if trial.measurements)
    return [it for it in timed if not (it.has_failed or it.cannot_be_timed or it.was_dropped)]
