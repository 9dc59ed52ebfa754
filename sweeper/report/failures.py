"""Failed trials, grouped by cause."""

from dataclasses import dataclass

from sweeper.config.knobs import format_value
from sweeper.state.endings import fingerprint
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

STATUS_WORDS = {
    "host_oom": "Out of host RAM",
    "gpu_oom": "Out of GPU memory",
    "hung": "Hung",
    "diverged": "Diverged",
    "crashed": "Crashed",
}
_MOST_CLUES = 3
_COINCIDENCE = 0.05


@dataclass(frozen=True)
class FailureGroup:
    """Trials that failed in the same way."""

    heading: str
    trials: list[Trial]
    clues: list[str]  # what they have in common, and few other trials have


def failure_groups(state: SweepState) -> list[FailureGroup]:
    """Groups failed trials by status, and crashes also by their error. The largest is first."""
    groups: dict[tuple[str, str], list[Trial]] = {}
    for trial in (it for it in state.trials if it.has_failed):
        kind = fingerprint(trial.cause) if trial.status == "crashed" else ""
        groups.setdefault((trial.status, kind), []).append(trial)
    sound = [trial for trial in state.trials if trial.measurements and not trial.has_failed]
    return [
        FailureGroup(STATUS_WORDS[status], trials, _clues(state, trials, sound))
        for (status, _), trials in sorted(groups.items(), key=lambda it: -len(it[1]))
    ]


def _clues(state: SweepState, failed: list[Trial], sound: list[Trial]) -> list[str]:
    found = []
    for name in state.spec.open_knobs if sound else ():
        values, others = ([trial.knobs[name] for trial in group] for group in (failed, sound))
        matches = {}
        if len(set(values)) == 1:
            matches[f"{name}={format_value(values[0])}"] = others.count(values[0])
        elif not any(isinstance(it, bool | str) for it in (*values, *others)):
            low, high = min(map(float, values)), max(map(float, values))
            matches[f"{name} ≥ {format_value(low)}"] = sum(float(it) >= low for it in others)
            matches[f"{name} ≤ {format_value(high)}"] = sum(float(it) <= high for it in others)
        for clue, count in matches.items():
            by_chance = ((count + 1) / (len(sound) + 2)) ** len(failed)
            if by_chance < _COINCIDENCE and 2 * count < len(sound):
                found.append((count, f"{clue} (as have {count} of the {len(sound)} that ran)"))
    return [clue for _, clue in sorted(found)[:_MOST_CLUES]]
