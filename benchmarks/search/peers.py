"""Other tools on a table. Each gives the (time, row) pairs of the runs it trained to the end."""

import datetime
import math
import warnings

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.trial import create_trial

from benchmarks.search.table import EPOCHS
from sweeper.core.space import Range

# NSGA-II's usual 50 would never finish its first, random generation within the budget.
_POPULATION = 8
_SAMPLERS = {
    "tpe": lambda seed: optuna.samplers.TPESampler(seed=seed),
    "gp": lambda seed: optuna.samplers.GPSampler(seed=seed),
    "nsga2": lambda seed: optuna.samplers.NSGAIISampler(population_size=_POPULATION, seed=seed),
    "random": lambda seed: optuna.samplers.RandomSampler(seed),
}
PEERS = (*_SAMPLERS, "moasha")


def replay_peer(name, table, seed):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        return _moasha(table, seed) if name == "moasha" else _optuna(name, table, seed)


class _UnusedRows:
    def __init__(self, table, seed):
        self._domains = {name: table.space.domains[name] for name in table.space.swept}
        self._rows = table.rows
        self.left = list(np.random.default_rng(seed).permutation(len(table.rows)))

    def take_nearest(self, values):
        def distance(row):
            return sum(
                (_scaled(domain, values[name]) - _scaled(domain, self._rows[row][name])) ** 2
                if isinstance(domain, Range)
                else values[name] != self._rows[row][name]
                for name, domain in self._domains.items()
            )

        self.left.remove(row := min(self.left, key=distance))
        return row


def _scaled(domain, value):
    scale = math.log if domain.log else float
    return (scale(value) - scale(domain.low)) / (scale(domain.high) - scale(domain.low))


def _optuna(name, table, seed):
    distributions = {
        knob: FloatDistribution(domain.low, domain.high, log=domain.log)
        if isinstance(domain := table.space.domains[knob], Range)
        else CategoricalDistribution(domain.values)
        for knob in table.space.swept
    }
    sampler, rows = _SAMPLERS[name](seed), _UnusedRows(table, seed)
    told, finished, now_s = [], [], 0.0
    while rows.left and now_s < table.budget_s:
        study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
        study.add_trials(told)
        asked = study.ask(distributions)
        row = rows.take_nearest(asked.params)
        now_s += table.seconds[row].sum()
        finished.append((now_s, row))
        # It is told the row that was trained, not the point that it asked for.
        told.append(
            create_trial(
                params={knob: table.rows[row][knob] for knob in distributions},
                distributions=distributions,
                values=[table.metrics[row, -1], math.log(table.seconds[row].mean())],
                system_attrs=study.get_trials(deepcopy=False)[-1].system_attrs,
            )
        )
    return finished


def _moasha(table, seed):
    from syne_tune import config_space
    from syne_tune.backend.trial_status import Trial
    from syne_tune.optimizer.schedulers.multiobjective.moasha import MOASHA
    from syne_tune.optimizer.schedulers.multiobjective.multiobjective_priority import (
        NonDominatedPriority,
    )

    class Ranks(NonDominatedPriority):
        """Syne Tune 0.16 takes the sorted indices for ranks, and so stops trials at random."""

        def priority_unsafe(self, objectives):
            return np.argsort(super().priority_unsafe(objectives))

    np.random.seed(seed)  # it draws from the global generator
    space = {
        knob: (config_space.loguniform if domain.log else config_space.uniform)(
            domain.low, domain.high
        )
        if isinstance(domain := table.space.domains[knob], Range)
        else config_space.choice(list(domain.values))
        for knob in table.space.swept
    }
    scheduler = MOASHA(
        space,
        ["error", "time"],
        time_attr="epoch",
        multiobjective_priority=Ranks(),
        max_t=EPOCHS,
        random_seed=seed,
    )
    rows, finished, now_s = _UnusedRows(table, seed), [], 0.0
    while rows.left and now_s < table.budget_s:
        row = rows.take_nearest(scheduler.suggest().config)
        trial = Trial(int(row), table.rows[row], datetime.datetime.min)
        scheduler.on_trial_add(trial)
        for epoch in range(1, EPOCHS + 1):
            now_s += table.seconds[row, epoch - 1]
            result = {
                "epoch": epoch,
                "error": -table.metrics[row, epoch - 1],
                "time": math.log(table.seconds[row, :epoch].mean()),
            }
            if scheduler.on_trial_result(trial, result) == "STOP":
                break
        if epoch == EPOCHS:
            finished.append((now_s, row))
    return finished
