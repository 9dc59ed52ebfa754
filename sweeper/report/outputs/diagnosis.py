"""The part of `sweeper diagnose --json` that a task and a watched program share."""

from typing import TypedDict


class CauseDocument(TypedDict):
    """One reason for a slow or failing training."""

    kind: str
    text: str


class DiagnosisDocument(TypedDict):
    """The keys of every diagnosis. What is unknown is None."""

    bottleneck: str | None
    verdict: str
    epoch_time_s: float | None
    floor_epoch_time_s: float | None
    causes: list[CauseDocument]
    advice: list[str]
    cpu_utilization: float | None
    gpu_utilization: float | None
    peak_ram_bytes: int | None
    peak_vram_bytes: int | None
    notes: list[str]
