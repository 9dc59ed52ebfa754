"""Which changes are worth a probe, and what the probes showed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sweeper.config.knobs import KnobValues
from sweeper.state.profile import EpochTiming
from sweeper.tools.diagnose.findings import Attempt, Findings, Purpose
from sweeper.tools.diagnose.verdict import NOTABLE_STALL, bottleneck, is_loader_bound, stall_share
from sweeper.training.task import Variations

LEAST_NOISE = 1.15  # two probes of one configuration differ by this much on a quiet machine
_FULL_CPU = 0.75

Idea = tuple[KnobValues, Purpose]


@dataclass(frozen=True)
class Outcome:
    attempt: Attempt
    pace: EpochTiming
    speedup: float  # of the training pass
    speedup_with_validation: float
    gain: float  # the second if validation is the bottleneck, else the first


def ideas(findings: Findings, variations: Variations) -> list[Idea]:
    """The likeliest first, as the budget may not last. Some may turn out to change nothing."""
    knobs, machine, profile = findings.measured_knobs, findings.machine, findings.profile
    workers = int(knobs["workers"])
    feeding: list[KnobValues] = [{"cache": True}, {"workers": machine.cores}]
    is_waiting = workers > machine.cores and not has_full_cores(findings)
    if (workers == machine.cores or is_waiting) and is_loader_bound(profile.train):
        feeding.append({"workers": 2 * workers})  # what everyone tries, and slow storage does need
    if findings.pace.is_from_parts and has_full_cores(findings):
        feeding = [{"cache": True}]  # any other number of workers would take long to show nothing
    feeding += [{"persistent_workers": True}, {"pin_memory": True}]
    computing: list[KnobValues] = [{"amp": True}, {"channels_last": True}]
    late: list[KnobValues] = []
    if machine.has_gpu:
        late = [{"batch_size": 2 * int(knobs["batch_size"])}, {"compile": True}]

    is_validation = bottleneck(profile, findings.pace) == "validation"
    if is_loader_bound(profile.val if is_validation else profile.train):
        larger = [variations.larger_model] if variations.larger_model else []
        return [
            *_for("remedy", feeding),
            *_for("larger_model", larger),
            *_for("remedy", variations.lighter),
        ]
    if stall_share(profile, findings.pace) < NOTABLE_STALL:
        feeding = [{"workers": machine.cores}]  # only to show that it will not help
    return _for("remedy", [*computing, *feeding, *variations.lighter, *late])


def has_full_cores(findings: Findings) -> bool:
    """Whether the loader alone has a worker on every core, and keeps them busy."""
    has_workers = int(findings.measured_knobs["workers"]) >= findings.machine.cores
    return has_workers and findings.profile.loader_cpu_share >= _FULL_CPU


def combination(findings: Findings) -> KnobValues | None:
    """The harmless changes that helped, all at once; where two differ, the better one's value."""
    helpful = [it for it in remedies(findings) if not it.attempt.change.may_change_accuracy]
    combined: KnobValues = {}
    for outcome in reversed(helpful):
        combined |= outcome.attempt.change.knobs
    if combined and int(findings.measured_knobs["workers"]) > findings.machine.cores:
        combined.setdefault("workers", findings.machine.cores)  # once fed, they only get in the way
    return combined or None


def outcomes(findings: Findings, is_wanted: Callable[[Outcome], bool] = bool) -> list[Outcome]:
    """The best first."""
    present, found = findings.pace, []
    is_validation = bottleneck(findings.profile, present) == "validation"
    for attempt in findings.attempts:
        if pace := attempt.pace:
            alone = present.epoch_time_s / pace.epoch_time_s
            both = (present.epoch_time_s + present.val_time_s) / (
                pace.epoch_time_s + pace.val_time_s
            )
            found.append(Outcome(attempt, pace, alone, both, both if is_validation else alone))
    return sorted(filter(is_wanted, found), key=lambda it: -it.gain)


def noise(findings: Findings) -> float:
    """The speed-up below which a change cannot be told from timing the same thing again."""
    times_s = [pace.epoch_time_s for pace in findings.present.paces]
    return max(LEAST_NOISE, max(times_s) / min(times_s))


def best_harmless(findings: Findings) -> KnobValues:
    harmless = (it.attempt.change for it in remedies(findings))
    return next((it.knobs for it in harmless if not it.may_change_accuracy), {})


def remedies(findings: Findings) -> list[Outcome]:
    return outcomes(findings, lambda it: it.gain >= noise(findings) and not _is_larger(it))


def no_help(findings: Findings) -> list[Outcome]:
    return outcomes(findings, lambda it: it.gain < noise(findings) and not _is_larger(it))


def larger_models(findings: Findings) -> list[Outcome]:
    return outcomes(findings, _is_larger)


def is_free(larger_model: Outcome) -> bool:
    return larger_model.gain * LEAST_NOISE > 1


def _is_larger(outcome: Outcome) -> bool:
    return outcome.attempt.change.purpose == "larger_model"


def _for(purpose: Purpose, changes: Sequence[KnobValues]) -> list[Idea]:
    return [(change, purpose) for change in changes]
