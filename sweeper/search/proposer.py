"""Asking an Optuna sampler for the next configuration.

A finished Optuna trial cannot be amended, yet epoch times and expected scores get better later.
So the study that proposes is built afresh for each question.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import optuna
from optuna.samplers import BaseSampler, GPSampler, GridSampler, RandomSampler, TPESampler

from sweeper.config.knobs import KnobValues
from sweeper.config.options import SamplerName
from sweeper.config.space import Range, Space, grid_values
from sweeper.search.candidates import Candidate
from sweeper.search.sampler import GainSampler, Offers
from sweeper.search.study import DIRECTIONS, distributions_of, frozen_trials
from sweeper.search.surrogate.gaussian_process import Array, squared_distances
from sweeper.search.surrogate.surrogate import Surrogate
from sweeper.state.sweep import SweepState

_GRID_QUESTIONS = 50
_LATEST_TRIALS = 300  # GPSampler's cost is cubic


@dataclass(frozen=True)
class Question:
    """What a sampler may go by, when a slot wants a new configuration."""

    state: SweepState
    offered: Sequence[Candidate]
    values: Array  # of the acquisition function, for each that is offered
    accept: Callable[[KnobValues], Candidate | None]  # for a point that is not offered

    @property
    def seed(self) -> int:
        return (self.state.spec.seed * 9973 + len(self.state.trials)) % 2**32


class Proposer:
    """Asks the sweep's sampler, in the way that `SAMPLERS` gives for it."""

    def __init__(self, space: Space, surrogate: Surrogate) -> None:
        self._space, self._surrogate = space, surrogate
        self._distributions = distributions_of(space)
        self._grid: optuna.Study | None = None

    def propose(self, question: Question) -> Candidate:
        """What the sampler asks for, or if that is not acceptable, the nearest that is offered."""
        asked, offered = SAMPLERS[question.state.spec.sampler](self, question), question.offered
        same = next((candidate for candidate in offered if candidate.drawn == asked), None)
        if match := same or question.accept(asked):
            return match
        rows = self._surrogate.encode([asked, *(it.drawn for it in offered)])
        return offered[int(np.argmin(squared_distances(rows[:1], rows[1:])))]

    def ask_gain(self, question: Question) -> KnobValues:
        """The offered candidate with the highest acquisition value."""
        drawn = [candidate.drawn for candidate in question.offered]
        offers = Offers(self._distributions, drawn, question.values)
        study = _study(GainSampler(question.seed, offers=lambda _: offers))
        return drawn[0] | study.ask(self._distributions).params

    def ask_optuna(self, question: Question, sampler: Callable[..., BaseSampler]) -> KnobValues:
        """What a sampler proposes when told the trials, paused ones at their expected scores."""
        state, surrogate = question.state, self._surrogate
        unfinished = [it.number for it in state.trials if it.curve and it.metric is None]
        scores = surrogate.expected_scores(unfinished) if surrogate.knows_scores else ()
        expected = dict(zip(unfinished, map(float, scores), strict=False))
        study, latest = _study(sampler(seed=question.seed)), state.trials[-_LATEST_TRIALS:]
        study.add_trials(frozen_trials(state, self._space, latest, expected))
        return self._ask(study, question)

    def ask_grid(self, question: Question) -> KnobValues:
        """The next acceptable point of the grid, whose study is kept between questions."""
        axes = {name: grid_values(self._space.domains[name]) for name in self._distributions}
        self._grid = self._grid or _study(GridSampler(axes, seed=question.state.spec.seed))
        size = math.prod(map(len, axes.values()))
        asked = question.offered[0].drawn
        for _ in range(min(_GRID_QUESTIONS, size - len(self._grid.get_trials(deepcopy=False)))):
            if question.accept(asked := self._ask(self._grid, question)):
                break
        return asked

    def _ask(self, study: optuna.Study, question: Question) -> KnobValues:
        params = study.ask(self._distributions).params
        for name, domain in self._space.domains.items():
            if isinstance(domain, Range):
                params[name] = domain.tidy(params[name])
        return question.offered[0].drawn | params  # which gives the knobs that are fixed


# To add a sampler, give it a row here and its name in `SamplerName`, in config/options.py.
SAMPLERS: dict[SamplerName, Callable[[Proposer, Question], KnobValues]] = {
    "gain": Proposer.ask_gain,
    "tpe": partial(Proposer.ask_optuna, sampler=TPESampler),
    "gp": partial(Proposer.ask_optuna, sampler=GPSampler),
    "random": partial(Proposer.ask_optuna, sampler=RandomSampler),
    "grid": Proposer.ask_grid,
}


def _study(sampler: BaseSampler) -> optuna.Study:
    return optuna.create_study(directions=DIRECTIONS, sampler=sampler)
