"""`sweeper scale`'s result as sentences and a table."""

from sweeper.base.text import counted
from sweeper.base.units import format_bytes, format_duration
from sweeper.config.ranks import RANKS_KNOB, step_facts
from sweeper.tools.scale.analysis import WORTHWHILE_EFFICIENCY, Scaling, ScalingRow, losses_of

_STARVED = 0.25  # of the time, spent waiting for data
_FEWEST_STEPS = 8
_AMPLE_RANKS = 32
_LIMITS = {
    "loader": (
        "the loader",
        "The ranks share storage and memory bandwidth; `sweeper diagnose` times what would help.",
    ),
    "sync": (
        "the exchange of gradients",
        "A larger batch_size or a smaller model exchanges less for each sample.",
    ),
    "contention": (
        "ranks slowing each other",
        "They share memory bandwidth and power, and each step waits for the slowest.",
    ),
}


def verdict_lines(scaling: Scaling) -> list[str]:
    """The answer, then its reasons and what a whole run would take."""
    verdict, first, noun = scaling.verdict, scaling.rows[0], scaling.noun
    best, explained = verdict.recommended, verdict.explained
    if len(scaling.rows) == 1:
        lines = [f"Only {counted(first.ranks, noun)} was timed, so there is nothing to compare."]
    elif best is first:
        lines = [f"Stay with {counted(first.ranks, noun)}: {_gain(scaling, explained)}."]
    else:
        lines = [f"{counted(best.ranks, noun)} are worth it: {_gain(scaling, best)}."]
        if explained is not best:
            lines.append(f"More are not: {_gain(scaling, explained)}.")
    if explained is not best:
        lines[-1] += f" Worth it means faster, at {WORTHWHILE_EFFICIENCY:.0%} efficiency or more."
    found = _limit(scaling), _starving(first), _whole_run(scaling), _ram(scaling), _vram(scaling)
    return lines + [line for line in found if line]


def notes(scaling: Scaling) -> list[str]:
    """The footnotes of the table: counts that were not timed, and what may mislead."""
    noun = scaling.noun
    found = [f"{counted(it.ranks, noun)}: not timed, as {it.cause}." for it in scaling.untimed]
    if any(row.epoch_time_estimated for row in scaling.rows):
        found.append("~ marks an epoch time that is scaled up from steady steps.")
    if scaling.knobs and step_facts(scaling.knobs) and len(scaling.rows) > 1:
        found.append(
            f"Each rank takes {scaling.knobs['batch_size']} samples a step, so the global batch "
            "grows with the ranks. That can change accuracy, which is not measured here: sweep "
            f"{RANKS_KNOB} to see it."
        )
        widest = scaling.rows[-1]
        samples = round((widest.samples_per_s or 0) * widest.epoch_time_s)
        steps = -(-samples // (widest.ranks * int(scaling.knobs["batch_size"])))
        if 0 < steps < _FEWEST_STEPS:
            found.append(
                f"With {widest.ranks} ranks an epoch has only {counted(steps, 'step')}, so its "
                "start and its uneven end weigh much. More data would scale better."
            )
    return found


def table(scaling: Scaling) -> list[tuple[str, ...]]:
    """The headings, then a row for each count. A column that nothing is known for is left out."""
    rows = [_cells(scaling, row) for row in scaling.rows]
    headings = [name for name in rows[0] if any(row[name] for row in rows)]
    return [tuple(headings), *(tuple(row[name] for name in headings) for row in rows)]


def _cells(scaling: Scaling, row: ScalingRow) -> dict[str, str]:
    def share(fraction: float | None) -> str:
        return "" if fraction is None else f"{fraction:.0%}"

    epoch = ("~" if row.epoch_time_estimated else "") + format_duration(row.epoch_time_s)
    cells = {
        f"{scaling.noun}s": str(row.ranks),
        "Samples/s": _format_rate(row.samples_per_s) if row.samples_per_s else "",
        "Epoch": epoch if scaling.knows_epochs else "",
        "Speed-up": f"{row.speedup:.1f}×",
        "Efficiency": share(row.efficiency),
        "Loader wait": share(row.data_wait_fraction),
        "Sync": share(row.sync_fraction),
        "Host RAM": format_bytes(row.peak_ram_bytes) if row.peak_ram_bytes else "",
    }
    if scaling.epochs:
        cells[counted(scaling.epochs, "epoch")] = format_duration(row.whole_run_s(scaling.epochs))
    if prices := scaling.prices:
        price = scaling.whole_run_price(row)
        cells["Price" if price else "Price an epoch"] = prices.format(
            price or prices.of(row.ranks, row.epoch_time_s)
        )
    return cells


def _format_rate(per_s: float) -> str:
    return f"{per_s:,.0f}" if per_s >= 99.5 else f"{per_s:.3g}"


def _gain(scaling: Scaling, row: ScalingRow) -> str:
    return (
        f"{row.ranks} are {row.speedup:.1f}× as fast as {scaling.rows[0].ranks}, "
        f"which is {row.efficiency:.0%} efficiency"
    )


def _limit(scaling: Scaling) -> str | None:
    verdict = scaling.verdict
    if verdict.limit in ("host_ram", "gpu_memory"):
        what = "host RAM" if verdict.limit == "host_ram" else "GPU memory"
        return f"What stops the scaling is {what}."
    if len(scaling.rows) == 1 or verdict.limit == "unknown":
        return None
    if verdict.limit is None:
        return "Nothing holds the scaling back yet."
    what, advice = _LIMITS[verdict.limit]
    share = losses_of(verdict.explained, scaling.rows[0])[verdict.limit]
    return (
        f"What holds the scaling back most is {what}, which adds {share:.0%} of the epoch with "
        f"{counted(verdict.explained.ranks, scaling.noun)}. {advice}"
    )


def _starving(first: ScalingRow) -> str | None:
    if (first.data_wait_fraction or 0) < _STARVED:
        return None
    return (
        f"Even with {first.ranks}, {first.data_wait_fraction:.0%} of the time is spent waiting "
        "for data. Mending that (`sweeper diagnose`) may gain as much for nothing."
    )


def _whole_run(scaling: Scaling) -> str | None:
    if scaling.epochs is None:
        return None
    parts, verdict = [], scaling.verdict
    for row in dict.fromkeys((scaling.rows[0], verdict.recommended, verdict.explained)):
        price = scaling.whole_run_price(row)
        cost = f" and costs {scaling.prices.format(price)}" if scaling.prices and price else ""
        parts.append(f"{format_duration(row.whole_run_s(scaling.epochs))}{cost} on {row.ranks}")
    return f"A run of {counted(scaling.epochs, 'epoch')} takes {', or '.join(parts)}."


def _ram(scaling: Scaling) -> str | None:
    if scaling.ram is None or scaling.ram_limit_bytes is None:
        return None
    each = f"Each rank adds about {format_bytes(scaling.ram.bytes_per_rank)} of host RAM"
    if (most := scaling.ram.most_ranks(scaling.ram_limit_bytes)) >= _AMPLE_RANKS:
        return f"{each}, which is no limit here."
    return f"{each}, so {format_bytes(scaling.ram_limit_bytes)} holds {counted(most, 'rank')}."


def _vram(scaling: Scaling) -> str | None:
    if not (peak_bytes := max(row.peak_vram_bytes or 0 for row in scaling.rows)):
        return None
    return f"GPU memory does not add up like that: it peaks at {format_bytes(peak_bytes)} a GPU."
