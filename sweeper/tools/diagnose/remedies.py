"""Which changes are worth a probe, and what the probes showed."""

from dataclasses import dataclass

from sweeper.config.knobs import KnobValues
from sweeper.tools.diagnose.findings import (
    NOTABLE_STALL,
    Attempt,
    Findings,
    Purpose,
    is_loader_bound,
)
from sweeper.training.task import Variations

LEAST_NOISE = 1.15  # two probes of one configuration differ by this much on a quiet machine
_FULL_CPU = 0.75


@dataclass(frozen=True)
class TimedChange:
    """A change that was timed, against the configuration as it is."""

    attempt: Attempt
    speedup: float  # of the training pass
    speedup_with_validation: float
    gain: float  # the second if validation is the bottleneck, else the first

    @property
    def is_free(self) -> bool:
        """Whether it is no slower, within the noise."""
        return self.gain * LEAST_NOISE > 1


def ideas(
    findings: Findings, variations: Variations, lossy: KnobValues | None = None
) -> list[tuple[KnobValues, Purpose]]:
    """The changes to probe, likeliest first as the budget may not last. Some may have no effect.

    `lossy` has the knobs that make the cache fit, if exact frames do not.
    """
    knobs, machine, profile = findings.measured_knobs, findings.machine, findings.profile
    workers = int(knobs["workers"])
    caching: list[KnobValues] = [{"cache": True}]
    if lossy:
        caching.insert(0, {"cache": True, **lossy})
    feeding: list[KnobValues] = [*caching, {"workers": machine.cores}]
    is_waiting = workers > machine.cores and not has_full_cores(findings)
    if (workers == machine.cores or is_waiting) and is_loader_bound(profile.train):
        feeding.append({"workers": 2 * workers})  # what everyone tries, and slow storage does need
    if findings.timing.is_from_parts and has_full_cores(findings):
        feeding = [*caching]  # any other number of workers would take long to show nothing
    feeding += [{"persistent_workers": True}, {"pin_memory": True}]

    if is_loader_bound(profile.val if findings.bottleneck == "validation" else profile.train):
        larger = [variations.larger_model] if variations.larger_model else []
        return [
            *((change, "remedy") for change in feeding),
            *((change, "larger_model") for change in larger),
            *((change, "remedy") for change in variations.lighter),
        ]
    if findings.stall_share < NOTABLE_STALL:
        feeding = [{"workers": machine.cores}]  # only to show that it will not help
    changes: list[KnobValues] = [{"amp": True}, {"channels_last": True}]
    changes += [*feeding, *variations.lighter]
    if machine.has_gpu:
        changes += [{"batch_size": 2 * int(knobs["batch_size"])}, {"compile": True}]
    return [(change, "remedy") for change in changes]


def has_full_cores(findings: Findings) -> bool:
    """Whether the loader alone has a worker on every core, and keeps them busy."""
    has_workers = int(findings.measured_knobs["workers"]) >= findings.machine.cores
    return has_workers and findings.profile.loader_cpu_share >= _FULL_CPU


def combination(findings: Findings) -> KnobValues | None:
    """The harmless changes that helped, all at once; where two differ, the better one's value."""
    combined: KnobValues = {}
    for knobs in reversed(_harmless_remedies(findings)):
        combined |= knobs
    if combined and int(findings.measured_knobs["workers"]) > findings.machine.cores:
        combined.setdefault("workers", findings.machine.cores)  # once fed, they only get in the way
    return combined or None


def noise(findings: Findings) -> float:
    """The speed-up below which a change cannot be told from timing the same thing again."""
    times_s = [timing.epoch_time_s for timing in findings.present.timings]
    return max(LEAST_NOISE, max(times_s) / min(times_s))


def best_harmless(findings: Findings) -> KnobValues:
    """The best remedy that cannot change accuracy; empty if there is none."""
    return next(iter(_harmless_remedies(findings)), {})


def remedies(findings: Findings) -> list[TimedChange]:
    """The changes that helped by more than the noise, best first."""
    return [it for it in _timed(findings, "remedy", "asked") if it.gain >= noise(findings)]


def no_help(findings: Findings) -> list[TimedChange]:
    """The changes that did not help by more than the noise, best first."""
    return [it for it in _timed(findings, "remedy", "asked") if it.gain < noise(findings)]


def larger_models(findings: Findings) -> list[TimedChange]:
    """The larger models that were timed, to see whether a slow loader makes them free."""
    return _timed(findings, "larger_model")


def _harmless_remedies(findings: Findings) -> list[KnobValues]:
    changes = (timed.attempt.change for timed in remedies(findings))
    return [change.knobs for change in changes if not change.may_change_accuracy]


def _timed(findings: Findings, *purposes: Purpose) -> list[TimedChange]:
    old, found = findings.timing, []
    for attempt in findings.attempts:
        if attempt.timings and attempt.change.purpose in purposes:
            new = attempt.timing
            alone = old.epoch_time_s / new.epoch_time_s
            both = (old.epoch_time_s + old.val_time_s) / (new.epoch_time_s + new.val_time_s)
            gain = both if findings.bottleneck == "validation" else alone
            found.append(TimedChange(attempt, alone, both, gain))
    return sorted(found, key=lambda it: -it.gain)
