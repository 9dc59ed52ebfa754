"""Filling the report's template."""

import time
from importlib.resources import files
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from sweeper.base.text import printable, some_of
from sweeper.report import summary
from sweeper.report.commands import pick_invocation, resume_command, train_command
from sweeper.report.effects import words
from sweeper.report.failures import failure_groups
from sweeper.report.hypervolume import growth_of
from sweeper.report.notices import notices
from sweeper.report.outputs.repeat import repeating_file
from sweeper.report.page import charts
from sweeper.report.page.bars import memory_bars, time_bars
from sweeper.report.page.configs import trial_configs
from sweeper.report.page.knob_cards import knob_cards
from sweeper.report.page.tiles import knob_changes, tiles_of
from sweeper.report.plan import plan_lines
from sweeper.report.plots.pareto import ParetoPlot
from sweeper.report.recommendation import Recommendation, default_recommendation
from sweeper.report.statistics.intervals import CONFIDENCE
from sweeper.report.timing import full_run, why_baseline_is_slow
from sweeper.report.trial_table import columns_of, legend, trial_rows
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder


def render_page(folder: SweepFolder, state: SweepState, plot: ParetoPlot) -> str:
    """The whole of report.html, with its style, its script and Plotly inside it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda it: printable(it) if type(it) is str else it,
    )
    environment.filters["some_of"] = some_of
    recommendation, growth = default_recommendation(state), growth_of(state)
    pick = recommendation.pick.trial if recommendation else None
    shown = summary.front_trials(state)
    cards = knob_cards(state, pick, folder.path.resolve()) if pick else []
    return environment.get_template("report.html.jinja").render(
        style=files(__package__).joinpath("report.css").read_text("utf-8"),
        script=files(__package__).joinpath("report.js").read_text("utf-8"),
        plotly=get_plotlyjs(),
        name=folder.name,
        state=state,
        plot=plot,
        written_at=time.strftime("%F %H:%M %Z", time.localtime(state.updated_at)),
        progress=summary.progress(state),
        confidence=f"{CONFIDENCE:.0%}",
        notices=notices(state),
        answer=_answer(folder, state, recommendation) if recommendation else None,
        columns=[column for column in columns_of(state) if column.page],
        front=trial_rows(state, shown),
        pick_knobs=pick and trial_rows(state, [pick])[0].knobs,
        trials=trial_rows(state, state.trials),
        untrained=summary.untrained_values(state),
        legend=" ".join(legend(state, state.trials)),
        cards=cards,
        too_few=words.TOO_FEW,
        knob_legend=words.LEGEND,
        time_bars=time_bars(state, shown),
        memory_bars=memory_bars(state, shown),
        growth=growth,
        resume=resume_command(state, folder),
        failures=failure_groups(state),
        log_of=lambda trial: folder.log(trial.number).relative_to(folder.path),
        setting=[*summary.setting(state), *plan_lines(state)],
        repeating_file=repeating_file(state),
        data={
            "charts": {
                "front": charts.front_chart(plot),
                "curves": charts.curves_chart(state, pick),
                "growth": charts.growth_chart(growth),
            },
            **trial_configs(state),
            "pick": pick and pick.number,
            "baseline": state.baseline and state.baseline.number,
            "anchor": state.anchor and state.anchor.number,
            "sentences": {card.knob: card.sentences for card in cards},
        },
    )


def _answer(folder: SweepFolder, state: SweepState, found: Recommendation) -> dict[str, Any]:
    trial, prices = found.pick.trial, state.spec.prices
    invocation = pick_invocation(state, folder, trial) if state.ended else None
    slow = why_baseline_is_slow(state)
    return {
        "trial": trial,
        "headline": found.headline,
        "context": found.context,
        "slow": slow,
        "reasons": [reason for reason in found.details if reason != slow],
        "warnings": found.warnings,
        "tiles": tiles_of(state, found),
        "changes": knob_changes(state, trial),
        "run": full_run(state, trial),
        "baseline_run": None if trial.is_baseline else full_run(state, found.baseline.trial),
        "price_a_second": prices.of(trial.ranks, 1.0) if prices else None,
        "command": train_command(state, folder, trial),
        "own_command": "\n".join(invocation.shell_lines()) if invocation else None,
    }
