"""`report.html`: the answer, the plot and the trials, in one file that works offline."""

import html
import math

import jinja2
import plotly.graph_objects as go

from sweeper.core.state import SweepState
from sweeper.report import pareto, summary
from sweeper.report.cost import cost_names
from sweeper.report.pareto import Dot, ParetoPlot
from sweeper.report.plan import plan_lines
from sweeper.report.recommendation import default_recommendation


def render_page(name: str, state: SweepState, plot: ParetoPlot, config: str | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sweeper.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    recommendation = default_recommendation(state)
    return environment.get_template("report.html.jinja").render(
        name=name,
        title=plot.title,
        notices=summary.notices(state),
        reasons=recommendation.reasons if recommendation else ["No trial has finished training."],
        plot=_figure(plot).to_html(
            full_html=False, include_plotlyjs=True, div_id="pareto", config={"displaylogo": False}
        ),
        metric_name=state.spec.metric_name,
        cost_names=cost_names(state),
        front=summary.trial_rows(state, summary.front_trials(state)),
        trials=summary.trial_rows(state, state.trials),
        untrained=summary.untrained_values(state),
        legend=" ".join(summary.legend(state, state.trials)),
        config=config,
        facts=[
            summary.progress(state),
            *summary.setting(state),
            *plan_lines(state),
            "Versions: " + ", ".join(map(" ".join, state.spec.versions.items())),
        ],
    )


def _figure(plot: ParetoPlot) -> go.Figure:
    figure = go.Figure()
    _add(figure, plot.others, "Other trials", pareto.OTHER_COLOUR)
    _add(figure, plot.front, "Pareto front", pareto.FRONT_COLOUR, mode="lines+markers")
    if elsewhere := [dot for dot in (*plot.front, *plot.others) if dot.is_timed_elsewhere]:
        _add(figure, elsewhere, "Timed on other hardware", "black", ring="x-thin-open")
    if plot.pick:
        _add(figure, [plot.pick], "Pick", pareto.PICK_COLOUR, ring="circle-open")
    if plot.baseline:
        _add(figure, [plot.baseline], "Baseline", pareto.BASELINE_COLOUR, ring="square-open")
    if plot.untrained_baseline_s:
        figure.add_vline(
            plot.untrained_baseline_s,
            line_dash="dash",
            name="Baseline (timed only)",
            showlegend=True,
        )
    if plot.chance is not None:
        figure.add_hline(
            plot.chance,
            line={"dash": "dot", "color": pareto.OTHER_COLOUR},
            name="Chance",
            showlegend=True,
        )
    figure.update_layout(
        template="plotly_white",
        height=440,
        margin={"l": 60, "r": 20, "t": 30, "b": 50},
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        yaxis_title=_as_text(plot.metric_label),
        xaxis={
            "type": "log",
            "title": _as_text(plot.time_label),
            "range": [math.log10(end) for end in plot.time_range_s],
            "tickvals": list(plot.ticks),
            "ticktext": list(plot.ticks.values()),
        },
    )
    return figure


def _add(
    figure: go.Figure,
    dots: list[Dot],
    name: str,
    colour: str,
    mode: str = "markers",
    ring: str = "",
) -> None:
    figure.add_scatter(
        x=[dot.epoch_time_s for dot in dots],
        y=[dot.metric for dot in dots],
        hovertext=["<br>".join(map(_as_text, dot.details)) for dot in dots],
        hoverinfo="text",
        name=name,
        mode=mode,
        line={"shape": "hv", "color": colour},
        marker={
            "color": colour,
            "size": 18 if ring else 8,
            "symbol": ring or ["circle-open" if dot.is_estimate else "circle" for dot in dots],
            "line": {"width": 2.5 if ring else 1.5, "color": colour},
        },
    )


def _as_text(text: str) -> str:
    """Plotly reads tags in labels."""
    return html.escape(text, quote=False)
