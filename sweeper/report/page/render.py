"""Filling the report's template."""

import shlex
import time
from importlib.resources import files
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from sweeper.base.text import printable, some_of
from sweeper.report import summary
from sweeper.report.answer import answer_of, cautions_of
from sweeper.report.effects import words
from sweeper.report.failures import failure_groups
from sweeper.report.hypervolume import growth_of
from sweeper.report.notices import notices
from sweeper.report.outputs.repeat import repeating_file
from sweeper.report.page import charts, questions
from sweeper.report.page.bars import memory_bars, time_bars
from sweeper.report.page.configs import EPOCHS_MARK, trial_configs
from sweeper.report.page.knob_cards import knob_cards
from sweeper.report.page.tiles import knob_changes, tiles_of
from sweeper.report.plan import plan_lines
from sweeper.report.plots.pareto import ParetoPlot
from sweeper.report.recommendation import Recommendation, default_recommendation
from sweeper.report.statistics.intervals import CONFIDENCE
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
    place, mark = str(folder.path.resolve()), str(questions.FOLDER.path)
    environment.filters["some_of"] = some_of
    environment.filters["in_folder"] = lambda command: command.replace(mark, shlex.quote(place))
    recommendation, growth = default_recommendation(state), growth_of(state)
    pick = recommendation.pick.trial if recommendation else None
    shown = summary.front_trials(state)
    cards = knob_cards(state, pick, questions.FOLDER.path) if pick else []
    front, trials = trial_rows(state, shown), trial_rows(state, state.trials)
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
        cautions=cautions_of(state, recommendation),
        notices=notices(state),
        answer=_answer(state, recommendation) if recommendation else None,
        columns=[column for column in columns_of(state) if column.page],
        missing=questions.missing_result(state),
        questions=questions.open_questions(state),
        name_of=summary.trial_names(state),
        takes_epochs=state.spec.command is None or state.spec.command.takes_epochs,
        front=front,
        front_shares=set.intersection(*(set(row.knobs) for row in front)) if front[1:] else (),
        pick_knobs=pick and trials[pick.number].knobs,
        trials=trials,
        baseline_knobs=trials[state.baseline.number].knobs if state.baseline else (),
        legend=" ".join(legend(state, state.trials)),
        cards=cards,
        too_few=words.TOO_FEW,
        knob_legend=words.LEGEND,
        time_bars=time_bars(state, shown),
        memory_bars=memory_bars(state, shown),
        growth=growth,
        resume=questions.go_on_command(state),
        failures=failure_groups(state),
        about_failure=questions.about_failure,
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
            "currency": state.spec.prices and state.spec.prices.currency,
            "folder": place,
            "folder_mark": mark,
            "epochs_mark": EPOCHS_MARK,
            "sentences": {card.knob: card.sentences for card in cards},
        },
    )


def _answer(state: SweepState, found: Recommendation) -> dict[str, Any]:
    return {
        "lines": answer_of(state, found),
        "reasons": found.reasons,
        "tiles": tiles_of(state, found),
        "changes": knob_changes(state, found.pick.trial),
    }
