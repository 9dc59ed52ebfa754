"""The Pareto plot as a picture."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sweeper.base.text import printable
from sweeper.config.goal import format_metric
from sweeper.report.plots import pareto
from sweeper.report.plots.labels import place_labels
from sweeper.report.plots.pareto import Dot, ParetoPlot
from sweeper.report.statistics.intervals import CONFIDENCE

_LABEL_POINTS = 10
_POINTS_A_PIXEL = _LABEL_POINTS / 12  # labels are placed as 12-pixel text


def draw_png(plot: ParetoPlot) -> bytes:
    """The content of pareto.png."""
    return png_of(pareto_figure(plot))


def pareto_figure(plot: ParetoPlot) -> Figure:
    """The plot, drawn with Matplotlib."""
    figure = Figure(figsize=(9, 5.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    if plot.chance is not None and plot.shows_chance:
        axes.axhline(plot.chance, color=pareto.OTHER_COLOUR, linestyle=":", label="Chance")
    if plot.stopped:
        label = "Unfinished (score so far)"
        axes.scatter(*_coordinates(plot.stopped), 20, pareto.FAINT_COLOUR, marker="^", label=label)
    if plot.failed:
        times_s, along_axis = _coordinates(plot.failed)[0], axes.get_xaxis_transform()
        heights, colour = [0.02] * len(times_s), pareto.FAILED_COLOUR
        axes.plot(
            times_s, heights, "X", color=colour, label="Failed (no score)", transform=along_axis
        )
    _draw_intervals(axes, plot.with_intervals)
    _draw_dots(axes, plot.others, pareto.OTHER_COLOUR, "Finished")
    _draw_dots(axes, plot.front, pareto.FRONT_COLOUR, "Pareto front")
    axes.step(*_coordinates(plot.front), where="post", color=pareto.FRONT_COLOUR, zorder=1)
    if plot.pick:
        _ring(axes, plot.pick, "o", pareto.PICK_COLOUR, "Pick")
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
    axes.set_ylim(*plot.metric_range)
    axes.set_title(printable(plot.title), parse_math=False)
    axes.set_xlabel(f"Epoch time on {plot.timed_on}, log scale", parse_math=False)
    metric_label = plot.metric_label
    if plot.front and plot.chance is not None and not plot.shows_chance:
        metric_label += f"\n(chance is {format_metric(plot.chance)})"
    axes.set_ylabel(metric_label, parse_math=False)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=4, frameon=False, labelspacing=0.9)
    _draw_labels(figure, axes, plot)
    return figure


def png_of(figure: Figure) -> bytes:
    """A figure as PNG, without warnings about glyphs that the font lacks."""
    picture = io.BytesIO()
    with _any_glyphs():
        figure.savefig(picture, format="png")
    return picture.getvalue()


@contextmanager
def _any_glyphs() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _coordinates(dots: list[Dot]) -> tuple[list[float], list[float]]:
    return [dot.epoch_time_s for dot in dots], [dot.metric for dot in dots]


def _draw_dots(axes: Axes, dots: list[Dot], colour: str, label: str) -> None:
    if dots:
        axes.scatter([], [], color=colour, label=label)
        fills = ["white" if dot.is_estimate else colour for dot in dots]
        axes.scatter(*_coordinates(dots), facecolors=fills, edgecolors=colour, zorder=2)


def _draw_intervals(axes: Axes, dots: list[Dot]) -> None:
    if any(dot.metric_interval or dot.time_interval_s for dot in dots):
        axes.plot([], [], color=pareto.BAR_COLOUR, label=f"{CONFIDENCE:.0%} interval")
    for dot in dots:
        if dot.metric_interval:
            low, high = dot.metric_interval
            axes.vlines(dot.epoch_time_s, low, high, color=pareto.BAR_COLOUR, zorder=1)
        if dot.time_interval_s:
            axes.hlines(dot.metric, *dot.time_interval_s, color=pareto.BAR_COLOUR, zorder=1)


def _draw_labels(figure: Figure, axes: Axes, plot: ParetoPlot) -> None:
    with _any_glyphs():
        figure.draw_without_rendering()  # settles the size of the axes
    scale = 72 / figure.dpi / _POINTS_A_PIXEL
    for label in place_labels(plot, [(axes.bbox.width * scale, axes.bbox.height * scale)]):
        line = {"arrowstyle": "-", "color": pareto.LABEL_COLOUR, "lw": 0.8, "shrinkA": 0}
        text = axes.annotate(
            label.text,
            (label.dot.epoch_time_s, label.dot.metric),
            (label.offset[0] * _POINTS_A_PIXEL, label.offset[1] * _POINTS_A_PIXEL),
            textcoords="offset points",
            fontsize=_LABEL_POINTS,
            ha="center",
            va="center",
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
            arrowprops=line | {"shrinkB": 0.6 * label.marker_radius},
        )
        text.set_in_layout(False)


def _ring(axes: Axes, dot: Dot, marker: str, colour: str, label: str) -> None:
    axes.plot(
        *_coordinates([dot]), marker, markersize=14, mfc="none", mec=colour, mew=2, label=label
    )
