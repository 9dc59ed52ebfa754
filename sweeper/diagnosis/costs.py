"""What one sample and one read cost, from the totals that were measured."""

from sweeper.core.loading import LoadCost
from sweeper.core.survey import Parts
from sweeper.diagnosis.findings import Findings


def stage_costs(parts: Parts) -> dict[str, float]:
    """What one sample takes."""
    costs = parts.load.per_sample()
    costs["augment_s"] += parts.device_augment_s / parts.samples
    return costs | {
        "transfer_s": parts.transfer_s / parts.samples,
        "compute_s": parts.floor_s / parts.samples,
    }


def read_costs(findings: Findings) -> dict[str, float | None]:
    """One read of each kind; None for a kind that no probe met."""
    survey = findings.survey
    load = survey.steady_load + (survey.cold_load or LoadCost())
    kinds = {"hit_s": load.hits, "disk_read_s": load.disk_reads, "miss_s": load.misses}
    return {name: it.seconds / it.count if it.count else None for name, it in kinds.items()}
