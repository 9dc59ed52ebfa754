"""The Pareto plot as a picture."""

import io
import warnings

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sweeper.core.text import printable
from sweeper.report import pareto
from sweeper.report.pareto import Dot, ParetoPlot


def draw_png(plot: ParetoPlot) -> bytes:
    figure = Figure(figsize=(9, 5.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    if plot.chance is not None:
        axes.axhline(plot.chance, color=pareto.OTHER_COLOUR, linestyle=":", label="Chance")
    _draw_dots(axes, plot.others, pareto.OTHER_COLOUR, "Other trials")
    _draw_dots(axes, plot.front, pareto.FRONT_COLOUR, "Pareto front")
    axes.step(*_coordinates(plot.front), where="post", color=pareto.FRONT_COLOUR, zorder=1)
    for dot in plot.front:
        place = (dot.epoch_time_s, dot.metric)
        axes.annotate(dot.label, place, (-9, 9), textcoords="offset points", ha="right")
    if plot.pick:
        _ring(axes, plot.pick, "o", pareto.PICK_COLOUR, f"Pick (trial {plot.pick.trial})")
    if plot.baseline:
        _ring(axes, plot.baseline, "s", pareto.BASELINE_COLOUR, "Baseline")
    if plot.untrained_baseline_s:
        label = "Baseline (timed only)"
        axes.axvline(plot.untrained_baseline_s, color=pareto.BASELINE_COLOUR, ls="--", label=label)
    if any(dot.is_estimate for dot in (*plot.front, *plot.others)):
        label = "Hollow: time is an estimate"
        axes.scatter([], [], facecolors="white", edgecolors=pareto.OTHER_COLOUR, label=label)
    if elsewhere := [dot for dot in (*plot.front, *plot.others) if dot.is_timed_elsewhere]:
        label = "Timed on other hardware"
        axes.scatter(*_coordinates(elsewhere), marker="x", color="black", label=label, zorder=3)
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
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=3, frameon=False, labelspacing=0.9)
    return png_of(figure)


def png_of(figure: Figure) -> bytes:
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


def _ring(axes: Axes, dot: Dot, marker: str, colour: str, label: str) -> None:
    axes.plot(
        *_coordinates([dot]), marker, markersize=14, mfc="none", mec=colour, mew=2, label=label
    )
