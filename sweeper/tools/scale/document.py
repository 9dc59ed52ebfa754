"""The document of `sweeper scale --json`. docs/reference.md explains its keys."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypedDict

from sweeper.config.knobs import KnobValue
from sweeper.config.ranks import RANKS_KNOB, step_facts
from sweeper.tools.scale.analysis import RamGrowth, Scaling, ScalingLimit, ScalingRow
from sweeper.tools.scale.words import verdict_lines


class RamDocument(TypedDict):
    """How host RAM grows with the ranks, and how many fit."""

    bytes_per_rank: int
    limit_bytes: int | None
    most_ranks: int | None


class ScalingDocument(TypedDict):
    """The timings at each number of ranks, and the number to use."""

    demo_data: bool
    knobs: Mapping[str, KnobValue] | None
    hardware: str | None
    epochs: int | None
    rows: list[dict[str, float | None]]  # the fields of `ScalingRow`, then its step and its costs
    untimed: list[dict[str, int | str]]  # the fields of `UntimedCount`
    recommended_ranks: int
    limit: ScalingLimit | None
    ram: RamDocument | None
    verdict: str
    plot: str | None
    notes: list[str]


def scaling_document(
    scaling: Scaling, plot: Path | None = None, notes: Sequence[str] = ()
) -> ScalingDocument:
    """The result as plain data. `notes` are what the user was told on the way."""
    return {
        "demo_data": scaling.is_demo,
        "knobs": scaling.knobs,
        "hardware": scaling.hardware,
        "epochs": scaling.epochs,
        "rows": [_row(scaling, row) for row in scaling.rows],
        "untimed": [asdict(count) for count in scaling.untimed],
        "recommended_ranks": scaling.verdict.recommended.ranks,
        "limit": scaling.verdict.limit,
        "ram": _ram(scaling.ram, scaling.ram_limit_bytes) if scaling.ram else None,
        "verdict": " ".join(verdict_lines(scaling)),
        "plot": str(plot) if plot else None,
        "notes": list(notes),
    }


def _ram(ram: RamGrowth, limit_bytes: int | None) -> RamDocument:
    each, most = round(ram.bytes_per_rank), ram.most_ranks(limit_bytes) if limit_bytes else None
    return {"bytes_per_rank": each, "limit_bytes": limit_bytes, "most_ranks": most}


def _row(scaling: Scaling, row: ScalingRow) -> dict[str, float | None]:
    return {
        **asdict(row),
        **step_facts({**(scaling.knobs or {}), RANKS_KNOB: row.ranks}),
        "epoch_time_s": row.epoch_time_s if scaling.knows_epochs else None,
        "gpu_seconds": row.ranks * row.epoch_time_s if scaling.knows_epochs else None,
        "epoch_price": scaling.prices.of(row.ranks, row.epoch_time_s) if scaling.prices else None,
        "run_time_s": row.whole_run_s(scaling.epochs) if scaling.epochs else None,
        "run_price": scaling.whole_run_price(row),
    }
