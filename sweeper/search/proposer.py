"""Asking an Optuna study for the next configuration.

A finished Optuna trial cannot be amended, yet epoch times and expected scores get better later.
So the study that proposes is built afresh for each question.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import optuna
from optuna.samplers import BaseSampler, GPSampler, GridSampler, RandomSampler, TPESampler

from sweeper.config.knobs import KnobValues
from sweeper.config.space import Range, Space, grid_values
from sweeper.search.candidates import Candidate
from sweeper.search.sampler import GainSampler
from sweeper.search.study import DIRECTIONS, distributions_of, frozen_trials
from sweeper.search.study_offers import Offers
from sweeper.search.surrogate.gaussian_process import Array, squared_distances
from sweeper.search.surrogate.surrogate import Surrogate
from sweeper.state.sweep import SweepState

_GRID_QUESTIONS = 50
_LATEST_TRIALS = 300  # GPSampler's cost is cubic


class Proposer:
    def __init__(self, space: Space, surrogate: Surrogate) -> None:
        self._space, self._surrogate = space, surrogate
        self._distributions = distributions_of(space)
        self._grid: optuna.Study | None = None

    def propose(
        self,
        state: SweepState,
        offered: Sequence[Candidate],
        rates: Array,
        accept: Callable[[KnobValues], Candidate | None],
    ) -> Candidate:
        """What the sampler asks for, or if that is not acceptable, the nearest that is offered."""
        name, seed = state.spec.sampler, (state.spec.seed * 9973 + len(state.trials)) % 2**32
        if name == "gain":
            offers = Offers(self._distributions, [it.drawn for it in offered], rates)
            asked = self._ask(self._study(GainSampler(seed, offers=lambda _: offers)), offered[0])
        elif name == "grid":
            asked = self._next_of_grid(state, offered[0], accept)
        else:
            kind = {"tpe": TPESampler, "gp": GPSampler, "random": RandomSampler}[name]
            study = self._study(kind(seed=seed))
            unfinished = [it.number for it in state.trials if it.curve and it.metric is None]
            scores = (
                self._surrogate.expected_scores(unfinished) if self._surrogate.knows_scores else ()
            )
            expected = dict(zip(unfinished, map(float, scores), strict=False))
            study.add_trials(
                frozen_trials(state, self._space, state.trials[-_LATEST_TRIALS:], expected)
            )
            asked = self._ask(study, offered[0])
        if match := next((it for it in offered if it.drawn == asked), None) or accept(asked):
            return match
        rows = self._surrogate.encode([asked, *(it.drawn for it in offered)])
        return offered[int(np.argmin(squared_distances(rows[:1], rows[1:])))]

    def _study(self, sampler: BaseSampler) -> optuna.Study:
        return optuna.create_study(directions=DIRECTIONS, sampler=sampler)

    def _ask(self, study: optuna.Study, example: Candidate) -> KnobValues:
        """`example` gives the knobs that are fixed."""
        params = study.ask(self._distributions).params
        if not isinstance(study.sampler, GainSampler):
            for name, domain in self._space.domains.items():
                if isinstance(domain, Range):
                    params[name] = domain.tidy(params[name])
        return example.drawn | params

    def _next_of_grid(
        self,
        state: SweepState,
        example: Candidate,
        accept: Callable[[KnobValues], Candidate | None],
    ) -> KnobValues:
        axes = {name: grid_values(self._space.domains[name]) for name in self._distributions}
        self._grid = self._grid or self._study(GridSampler(axes, seed=state.spec.seed))
        size = math.prod(map(len, axes.values()))
        asked = example.drawn
        for _ in range(min(_GRID_QUESTIONS, size - len(self._grid.get_trials(deepcopy=False)))):
            if accept(asked := self._ask(self._grid, example)):
                break
        return asked
