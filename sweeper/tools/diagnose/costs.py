"""What one sample and one read cost, from the totals that were measured."""

from sweeper.config.loading import LoadCost
from sweeper.state.profile import StageTimes
from sweeper.tools.diagnose.findings import Findings


def stage_costs(parts: StageTimes) -> dict[str, float]:
    """What one sample takes."""
    costs = parts.load.per_sample()
    costs["augment_s"] += parts.device_augment_s / parts.samples
    return costs | {
        "transfer_s": parts.transfer_s / parts.samples,
        "compute_s": parts.floor_s / parts.samples,
    }


def read_costs(findings: Findings) -> dict[str, float | None]:
    """One read of each kind; None for a kind that no probe met."""
    profile = findings.profile
    load = profile.steady_load + (profile.cold_load or LoadCost())
    kinds = {"hit_s": load.hits, "disk_read_s": load.disk_reads, "miss_s": load.misses}
    return {name: it.seconds / it.count if it.count else None for name, it in kinds.items()}
