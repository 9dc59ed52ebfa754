"""An Optuna sampler for cost-aware expected hypervolume improvement.

Of a random sample of the space and the best trials' neighbours, it proposes

    argmax over x of  P(x is feasible) · E[hypervolume that x adds] / E[time of x]

Optuna's own samplers do not know what a trial costs. In a space that spans a thousandfold in
time they spend their few dozen trials almost at random.
"""

import threading
from collections.abc import Callable
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import Study
from optuna.trial import FrozenTrial

from sweeper.search.study_offers import Offers, StudyOffers


class GainSampler(BaseSampler):
    """For a study of two objectives: a score, and a time or other cost to minimise.

        study = optuna.create_study(directions=["maximize", "minimize"], sampler=GainSampler())

    Constraints set with `trial.set_constraint` are kept, failed trials are avoided, and running
    ones are not repeated. `offers` replaces how candidates are drawn and rated: a sweep's own
    also know probes, paused curves and the task's rules.
    """

    def __init__(
        self, seed: int | None = None, *, offers: Callable[[Study], Offers | None] | None = None
    ) -> None:
        self._random = RandomSampler(seed)
        self._offers = offers or StudyOffers(seed)
        self._chosen: dict[int, tuple[dict[str, Any], dict[str, BaseDistribution]]] = {}

    def reseed_rng(self) -> None:
        self._random.reseed_rng()

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        with _CHOOSING:
            if offers := self._offers(study):
                self._chosen[trial.number] = params, _ = offers.best, offers.distributions
                offers.on_taken(trial.number, params)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Every knob seen so far. Optuna leaves out those that this trial does not ask for."""
        return self._chosen.get(trial.number, ({}, {}))[1]

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return self._chosen.pop(trial.number, ({}, {}))[0]

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)


_CHOOSING = threading.Lock()  # not a member, so that a sampler can be pickled
