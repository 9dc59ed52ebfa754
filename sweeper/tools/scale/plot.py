"""`sweeper scale`'s plot: the speed-up, and where each rank's time goes."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sweeper.base.text import printable
from sweeper.report.plots import pareto
from sweeper.report.plots.png import png_of
from sweeper.tools.scale.analysis import Scaling

_SKY = "#56B4E9"


def draw_scaling(scaling: Scaling) -> bytes:
    """The plot as a PNG. The second panel is drawn only if the time's split is known."""
    has_split = all(None not in (row.data_wait_fraction, row.sync_fraction) for row in scaling.rows)
    figure = Figure(figsize=(10 if has_split else 6.5, 4.6), dpi=120, layout="constrained")
    panels = figure.subplots(1, 2 if has_split else 1, squeeze=False)[0]
    _draw_speedup(panels[0], scaling)
    if has_split:
        _draw_split(panels[1], scaling)
    for axes in panels:
        axes.set_xlabel(f"{scaling.noun}s")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), fontsize=9)
    figure.suptitle(printable(scaling.title), parse_math=False)
    return png_of(figure)


def _draw_speedup(axes: Axes, scaling: Scaling) -> None:
    rows, best = scaling.rows, scaling.verdict.recommended
    ranks = [row.ranks for row in rows]
    perfect = [it / ranks[0] for it in ranks]
    axes.plot(ranks, perfect, ":", color=pareto.OTHER_COLOUR, label="Perfect")
    axes.plot(ranks, [it.speedup for it in rows], "o-", color=pareto.FRONT_COLOUR, label="Measured")
    ring = {"markersize": 14, "mfc": "none", "mec": pareto.PICK_COLOUR, "mew": 2}
    axes.plot(best.ranks, best.speedup, "o", label="Recommended", **ring)  # type: ignore[arg-type]
    for row in rows[1:]:
        label = f"{row.speedup:.1f}×, {row.efficiency:.0%}"
        place = row.ranks, row.speedup
        axes.annotate(label, place, (-6, 12), textcoords="offset points", ha="center")
    axes.set_xticks(ranks)
    axes.margins(x=0.12, y=0.1)
    axes.set_ylim(bottom=0)
    axes.set_ylabel("Speed-up in steady state")
    axes.grid(alpha=0.25)


def _draw_split(axes: Axes, scaling: Scaling) -> None:
    """Stacks the time in ranks × seconds, so that perfect scaling gives bars of one height."""
    rows = scaling.rows
    waiting = [row.data_wait_fraction or 0.0 for row in rows]
    syncing = [row.sync_fraction or 0.0 for row in rows]
    working = [1 - wait - sync for wait, sync in zip(waiting, syncing, strict=True)]
    totals = [row.ranks * row.epoch_time_s for row in rows]
    names, bottoms = [str(row.ranks) for row in rows], [0.0] * len(rows)
    for label, shares, colour in (
        ("Model", working, pareto.FRONT_COLOUR),
        ("Loader wait", waiting, pareto.PICK_COLOUR),
        ("Gradient sync", syncing, _SKY),
    ):
        seconds = [total * share for total, share in zip(totals, shares, strict=True)]
        axes.bar(names, seconds, 0.6, bottom=bottoms, color=colour, label=label)
        bottoms = [below + own for below, own in zip(bottoms, seconds, strict=True)]
    axes.set_ylim(0, 1.05 * max(bottoms))
    axes.set_ylabel(f"Seconds an epoch, summed over {scaling.noun}s")
