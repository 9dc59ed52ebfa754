"""The Pareto plot as a picture."""

import io
import warnings

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sweeper.base.text import printable
from sweeper.report.plots import pareto
from sweeper.report.plots.pareto import Dot, ParetoPlot

_LETTER_PIXELS, _LINE_PIXELS = 11, 18


def draw_png(plot: ParetoPlot) -> bytes:
    """The content of pareto.png."""
    figure = Figure(figsize=(9, 5.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    if plot.chance is not None:
        axes.axhline(plot.chance, color=pareto.OTHER_COLOUR, linestyle=":", label="Chance")
    if plot.stopped:
        label = "Unfinished (score so far)"
        axes.scatter(*_coordinates(plot.stopped), 20, pareto.FAINT_COLOUR, marker="^", label=label)
    if plot.failed:
        times_s, along_axis = _coordinates(plot.failed)[0], axes.get_xaxis_transform()
        heights, colour = [0.02] * len(times_s), pareto.FAILED_COLOUR
        axes.plot(times_s, heights, "X", color=colour, label="Failed", transform=along_axis)
    _draw_intervals(axes, [*plot.front, *filter(None, [plot.baseline, plot.stand_in])])
    _draw_dots(axes, plot.others, pareto.OTHER_COLOUR, "Finished")
    _draw_dots(axes, plot.front, pareto.FRONT_COLOUR, "Pareto front")
    axes.step(*_coordinates(plot.front), where="post", color=pareto.FRONT_COLOUR, zorder=1)
    if plot.pick:
        _ring(axes, plot.pick, "o", pareto.PICK_COLOUR, f"Pick (trial {plot.pick.trial})")
    if plot.baseline:
        _ring(axes, plot.baseline, "s", pareto.BASELINE_COLOUR, "Baseline")
    if plot.stand_in:
        _ring(axes, plot.stand_in, "D", pareto.BASELINE_COLOUR, "Stand-in for the baseline")
    if plot.set_aside:
        label, colour = "Unconfirmed or overruled", pareto.OTHER_COLOUR
        axes.scatter(*_coordinates(plot.set_aside), 110, colour, marker="x", lw=0.8, label=label)
    if plot.untrained_baseline_s:
        label = "Baseline (not trained)"
        axes.axvline(plot.untrained_baseline_s, color=pareto.BASELINE_COLOUR, ls="--", label=label)
    if any(dot.is_estimate for dot in (*plot.front, *plot.others)):
        label = "Hollow: time is an estimate"
        axes.scatter([], [], facecolors="white", edgecolors=pareto.OTHER_COLOUR, label=label)
    if elsewhere := [dot for dot in (*plot.front, *plot.others) if dot.is_timed_elsewhere]:
        label = "Timed on other hardware"
        axes.scatter(*_coordinates(elsewhere), marker="+", color="black", label=label, zorder=3)
    if not plot.front:
        axes.text(0.5, 0.6, "No trial has finished training", ha="center", transform=axes.transAxes)
        axes.set_yticks([])

    axes.set_xscale("log")
    axes.set_xlim(*plot.time_range_s)
    axes.set_xticks(list(plot.ticks), list(plot.ticks.values()))
    axes.minorticks_off()
    axes.margins(y=0.08)
    axes.set_title(printable(plot.title), parse_math=False)
    axes.set_xlabel(plot.time_label, parse_math=False)
    axes.set_ylabel(plot.metric_label, parse_math=False)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    _label_front(axes, plot)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=4, frameon=False, labelspacing=0.9)
    return png_of(figure)


def png_of(figure: Figure) -> bytes:
    """A figure as PNG, without warnings about glyphs that the font lacks."""
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="png")
    return picture.getvalue()


def _coordinates(dots: list[Dot]) -> tuple[list[float], list[float]]:
    return [dot.epoch_time_s for dot in dots], [dot.metric for dot in dots]


def _draw_dots(axes: Axes, dots: list[Dot], colour: str, label: str) -> None:
    if dots:
        axes.scatter([], [], color=colour, label=label)
        fills = ["white" if dot.is_estimate else colour for dot in dots]
        axes.scatter(*_coordinates(dots), facecolors=fills, edgecolors=colour, zorder=2)


def _draw_intervals(axes: Axes, dots: list[Dot]) -> None:
    for dot in dots:
        if dot.metric_interval:
            low, high = dot.metric_interval
            axes.vlines(dot.epoch_time_s, low, high, color=pareto.BAR_COLOUR, zorder=1)
        if dot.time_interval_s:
            axes.hlines(dot.metric, *dot.time_interval_s, color=pareto.BAR_COLOUR, zorder=1)


def _label_front(axes: Axes, plot: ParetoPlot) -> None:
    """Numbers the front's points, the pick first, leaving out any that would lie on another."""
    axes.autoscale_view()
    taken: list[tuple[float, float]] = []
    for dot in sorted(plot.front, key=lambda it: it != plot.pick):
        place = (dot.epoch_time_s, dot.metric)
        x, y = axes.transData.transform(place)
        width = _LETTER_PIXELS * (len(dot.label) + 1)
        if all(abs(x - at_x) > width or abs(y - at_y) > _LINE_PIXELS for at_x, at_y in taken):
            taken.append((x, y))
            axes.annotate(dot.label, place, (-9, 9), textcoords="offset points", ha="right")


def _ring(axes: Axes, dot: Dot, marker: str, colour: str, label: str) -> None:
    axes.plot(
        *_coordinates([dot]), marker, markersize=14, mfc="none", mec=colour, mew=2, label=label
    )
