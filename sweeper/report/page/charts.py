"""The report's charts, in Plotly's JSON. Shapes tell things apart; colours only help."""

import html
import math
from collections.abc import Sequence
from typing import Any

from sweeper.base.text import printable
from sweeper.report.hypervolume import FrontGrowth
from sweeper.report.plots import pareto
from sweeper.report.plots.labels import Label, place_labels
from sweeper.report.plots.pareto import Dot, ParetoPlot
from sweeper.report.summary import trial_names
from sweeper.state.front import shown_front
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

Json = dict[str, Any]

_STRIP = 0.07  # of the height, for trials without a score
_STRIP_LABEL_ROOM = 36  # pixels: the strip's label is wider than the scores above it
_COLUMN = 0.07  # of the width, for failed trials without a time
_PLOT_SIZES = ((250, 230), (470, 250), (760, 260))  # on a phone, in MLflow's frame, on a laptop
_CROWD = 200  # from here on, other trials are drawn small
_MOST_GREY_CURVES, _MOST_NAMED_CURVES = 150, 3
_CURVE_STYLES = (("#0072B2", "circle"), ("#56B4E9", "diamond"), ("#CC79A7", "triangle-up"))


def front_chart(plot: ParetoPlot) -> Json:
    """The Pareto plot, with a strip for trials without a score and a column for untimed ones."""
    size = 5 if len(plot.others) + len(plot.stopped) > _CROWD else 8
    elsewhere = [dot for dot in (*plot.front, *plot.others) if dot.is_timed_elsewhere]
    pick, baseline, stand_in = (
        [dot] if dot else [] for dot in (plot.pick, plot.baseline, plot.stand_in)
    )
    line = {"shape": "hv", "color": pareto.FRONT_COLOUR}
    unlisted = {"showlegend": False}  # they have labels
    traces = [
        _dots(plot.stopped, "Unfinished", pareto.FAINT_COLOUR, size, "triangle-up"),
        _dots(plot.others, "Finished", pareto.OTHER_COLOUR, size),
        _dots(plot.front, "Pareto front", pareto.FRONT_COLOUR, 9)
        | {"mode": "lines+markers", "line": line},
        _dots(plot.probed, "Only timed", pareto.OTHER_COLOUR, 9, "line-ns-open") | {"yaxis": "y2"},
        _dots(plot.failed, "Failed", pareto.FAILED_COLOUR, 9, "x") | {"yaxis": "y2"},
        _column(plot.failed_untimed, is_in_legend=not plot.failed),
        _dots(elsewhere, "Timed on other hardware", "black", 16, "cross-thin-open"),
        _dots(plot.set_aside, "Unconfirmed or overruled", pareto.OTHER_COLOUR, 12, "x-thin-open"),
        _dots(pick, "Pick", pareto.PICK_COLOUR, 20, "circle-open") | unlisted,
        _dots(baseline, "Baseline", pareto.BASELINE_COLOUR, 18, "square-open") | unlisted,
        _dots(stand_in, "Stand-in for the baseline", pareto.BASELINE_COLOUR, 18, "diamond-open")
        | unlisted,
    ]
    layout = _layout("Epoch time (log scale)", plot.metric_label)
    layout["yaxis"] |= {"range": plot.metric_range, "title": {"text": _in_lines(plot.metric_label)}}
    layout["xaxis"] |= {
        "type": "log",
        "range": [math.log10(end) for end in plot.time_range_s],
        "tickvals": list(plot.ticks),
        "ticktext": list(plot.ticks.values()),
    }
    if plot.probed or plot.failed:
        layout["yaxis"]["domain"] = [_STRIP + 0.02, 1]
        layout["yaxis"]["title"]["standoff"] = _STRIP_LABEL_ROOM
        strip = {"domain": [0, _STRIP], "tickvals": [0], "ticktext": ["no score"]}
        layout["yaxis2"] = strip | {"fixedrange": True, "zeroline": False, "gridcolor": "#eee"}
        layout["xaxis"]["anchor"] = "y2"
    if plot.failed_untimed:
        still = {"fixedrange": True, "zeroline": False, "showgrid": False}
        layout["xaxis"]["domain"] = [0, 0.98 - _COLUMN]
        column = {"domain": [1 - _COLUMN, 1], "tickvals": [0], "ticktext": ["no<br>time"]}
        layout["xaxis2"] = still | column | {"anchor": "y3", "range": [-1, 1]}
        layout["yaxis3"] = still | {"anchor": "x2", "range": [0, 1], "visible": False}
    layout["shapes"] = _guides(plot)
    layout["annotations"] = list(map(_annotation, place_labels(plot, _PLOT_SIZES)))
    return {
        "data": [_error_bars(plot.with_intervals), *(it for it in traces if it["x"])],
        "layout": layout,
    }


def curves_chart(state: SweepState, pick: Trial | None) -> Json | None:
    """The learning curves. The page's script adds that of the trial which is clicked."""
    trained = [trial for trial in state.trials if trial.curve]
    if not trained or not state.spec.has_metric:
        return None
    named = [(pick, (pareto.PICK_COLOUR, "star"))] if pick else []
    if (anchor := state.anchor) and anchor.curve and anchor is not pick:
        named.append((anchor, (pareto.BASELINE_COLOUR, "square")))
    front = [point.trial for point in shown_front(state)]
    front = [trial for trial in front if trial is not pick and trial is not anchor]
    named += zip(_spread(front, _MOST_NAMED_CURVES), _CURVE_STYLES, strict=False)
    grey: Json = {"x": [], "y": []}
    for trial in _spread(trained, _MOST_GREY_CURVES):
        for axis, values in _curve(trial).items():
            grey[axis] += [*values, None]
    some = f" ({_MOST_GREY_CURVES} of {len(trained):,})" if trained[_MOST_GREY_CURVES:] else ""
    grey |= {"name": f"Others{some}", "mode": "lines+markers", "hoverinfo": "skip"}
    grey |= {"line": {"color": "#d5d5d5", "width": 1}, "marker": {"size": 3}}
    names = trial_names(state)
    traces = [
        _curve(trial)
        | {"name": names(trial), "mode": "lines+markers", "line": {"color": colour, "width": 2}}
        | {"marker": {"symbol": symbol, "size": 8}}
        for trial, (colour, symbol) in named
    ]
    layout = _layout("Epoch", state.spec.metric_name)
    layout["xaxis"] |= {"dtick": math.ceil(state.epochs / 12), "tick0": 0}
    return {"data": [grey, *traces], "layout": layout}


def growth_chart(growth: FrontGrowth) -> Json | None:
    """The front's hypervolume against the budget spent."""
    if not growth.steps:
        return None
    unit_s, unit = (3600, "hours") if growth.until_s > 7200 else (60, "minutes")
    steps = [(0.0, 0.0), *growth.steps, (growth.until_s, 1.0)]
    trace = {
        "x": [spent_s / unit_s for spent_s, _ in steps],
        "y": [share for _, share in steps],
        "mode": "lines",
        "line": {"shape": "hv", "color": pareto.FRONT_COLOUR},
        "hovertemplate": f"%{{y:.1%}} after %{{x:.1f}} {unit}<extra></extra>",
    }
    layout = _layout(f"Budget spent ({unit})", "Share of the final front's area")
    layout["yaxis"] |= {"tickformat": ".0%", "range": [0, 1.05]}
    return {"data": [trace], "layout": layout | {"showlegend": False}}


def _layout(x_title: str, y_title: str) -> Json:
    axis = {"gridcolor": "#eee", "zeroline": False, "automargin": True}
    return {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#333"},
        "margin": {"l": 62, "r": 15, "t": 25, "b": 40},
        "legend": {"orientation": "h", "y": 1.01, "yanchor": "bottom"},
        "showlegend": True,
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "align": "left", "font": {"color": "#1a1a1a"}},
        "xaxis": axis | {"title": {"text": _as_text(x_title)}},
        "yaxis": axis | {"title": {"text": _as_text(y_title)}},
    }


def _dots(dots: list[Dot], name: str, colour: str, size: int, symbol: str = "") -> Json:
    return {
        "name": name,
        "mode": "markers",
        "x": [dot.epoch_time_s for dot in dots],
        "y": [dot.metric for dot in dots],
        "customdata": [dot.trial for dot in dots],
        "hovertext": ["<br>".join(map(_as_text, dot.details)) for dot in dots],
        "hoverinfo": "text",
        "cliponaxis": False,
        "marker": {
            "color": colour,
            "size": size,
            "symbol": symbol or ["circle-open" if dot.is_estimate else "circle" for dot in dots],
            "line": {"width": 2.5 if size > 12 else 1 if symbol != "x" else 0, "color": colour},
        },
    }


def _column(dots: list[Dot], is_in_legend: bool) -> Json:
    """Failed trials without a time, stacked from the bottom so that each can be pointed at."""
    across = min(5, math.ceil(len(dots) / 25))
    rows = max(25, math.ceil(len(dots) / 5))
    return _dots(dots, "Failed", pareto.FAILED_COLOUR, 9 if across < 5 else 6, "x") | {
        "x": [0.35 * (at % across - (across - 1) / 2) for at in range(len(dots))],
        "y": [(at // across + 0.8) / (rows + 1) for at in range(len(dots))],
        "xaxis": "x2",
        "yaxis": "y3",
        "showlegend": is_in_legend,
    }


def _in_lines(metric_label: str) -> str:
    """On one line, a score's name with its fidelity is taller than the plot."""
    name, after, fidelity = _as_text(metric_label).rpartition(" after ")
    return name + after + fidelity.replace(" on ", "<br>on ").replace(" (", "<br>(")


def _annotation(label: Label) -> Json:
    return {
        "text": _as_text(label.text),
        "x": math.log10(label.dot.epoch_time_s),
        "y": label.dot.metric,
        "ax": label.offset[0],
        "ay": -label.offset[1],
        "standoff": label.marker_radius - 1,
        "arrowhead": 0,
        "arrowwidth": 1,
        "arrowcolor": pareto.LABEL_COLOUR,
        "bgcolor": "rgba(255, 255, 255, 0.8)",
        "borderpad": 0,
    }


def _error_bars(dots: list[Dot]) -> Json:
    trace: Json = {"mode": "markers", "marker": {"opacity": 0}, "hoverinfo": "skip"}
    by_axis: dict[str, list[tuple[float, Sequence[float] | None]]] = {
        "x": [(it.epoch_time_s, it.time_interval_s) for it in dots],
        "y": [(it.metric, it.metric_interval) for it in dots],
    }
    for axis, spans in by_axis.items():
        trace[axis] = [centre for centre, _ in spans]
        trace[f"error_{axis}"] = {
            "array": [ends[1] - centre if ends else None for centre, ends in spans],
            "arrayminus": [centre - ends[0] if ends else None for centre, ends in spans],
            "color": pareto.BAR_COLOUR,
            "thickness": 1.2,
            "width": 3,
        }
    return trace | {"name": "Intervals", "showlegend": False}


def _guides(plot: ParetoPlot) -> list[Json]:
    guides = []
    if (time_s := plot.untrained_baseline_s) is not None:
        text = "Baseline (not trained)"
        guides.append(
            {"x0": time_s, "x1": time_s, "yref": "paper", "y0": 0, "y1": 1}
            | {"line": {"dash": "dash", "color": pareto.BASELINE_COLOUR, "width": 1.5}}
            | {"label": {"text": text, "textangle": -90, "xanchor": "right", "padding": 6}}
        )
    if plot.shows_chance:
        guides.append(
            {"y0": plot.chance, "y1": plot.chance, "xref": "x domain", "x0": 0, "x1": 1}
            | {"line": {"dash": "dot", "color": pareto.OTHER_COLOUR, "width": 1.5}}
            | {"label": {"text": "Chance", "textposition": "start", "yanchor": "bottom"}}
        )
    return [guide | {"type": "line", "layer": "below"} for guide in guides]


def _curve(trial: Trial) -> Json:
    scored = [epoch for epoch in trial.curve if epoch.is_scored]
    return {"x": [epoch.number for epoch in scored], "y": [epoch.metric for epoch in scored]}


def _spread(trials: list[Trial], most: int) -> list[Trial]:
    if len(trials) <= most:
        return trials
    return [trials[round(at * (len(trials) - 1) / (most - 1))] for at in range(most)]


def _as_text(text: str) -> str:
    """Escaped, since Plotly reads tags in labels."""
    return html.escape(printable(text), quote=False)
