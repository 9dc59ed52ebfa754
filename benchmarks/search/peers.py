"""Other tools on a table. Each gives the (time, row) pairs of the runs it trained to the end."""

import datetime
import itertools
import math
import warnings

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from benchmarks.search.table import EPOCHS
from sweeper.config.space import Range

# NSGA-II's usual 50 would never finish its first, random generation within the budget.
_POPULATION = 8
_SAMPLERS = {
    "tpe": lambda seed: optuna.samplers.TPESampler(seed=seed),
    "gp": lambda seed: optuna.samplers.GPSampler(seed=seed),
    "nsga2": lambda seed: optuna.samplers.NSGAIISampler(population_size=_POPULATION, seed=seed),
    "random": lambda seed: optuna.samplers.RandomSampler(seed),
}
PEERS = (*_SAMPLERS, "moasha", "asha", "tpe-pruned")
_RUNGS, _REDUCTION = (1, 3, EPOCHS), 3


def replay_peer(name, table, seed):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        if name in _SAMPLERS:
            return _optuna(name, table, seed)
        return {"moasha": _moasha, "asha": _asha, "tpe-pruned": _pruned_tpe}[name](table, seed)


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


def _distributions(table):
    return {
        knob: FloatDistribution(domain.low, domain.high, log=domain.log)
        if isinstance(domain := table.space.domains[knob], Range)
        else CategoricalDistribution(domain.values)
        for knob in table.space.swept
    }


def _optuna(name, table, seed):
    distributions = _distributions(table)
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


def _asha(table, seed):
    """ASHA with promotion (Li et al., arXiv:1810.05934) on rows drawn at random.

    The best third of each rung moves up to the next, from its checkpoint.
    """
    untried = _UnusedRows(table, seed).left
    reached = {epoch: [] for epoch in _RUNGS}

    def next_job():
        for lower, upper in reversed(list(itertools.pairwise(_RUNGS))):
            ranked = sorted(reached[lower], key=lambda row: -table.metrics[row, lower - 1])
            for row in ranked[: len(ranked) // _REDUCTION]:
                if row not in reached[upper]:
                    return row, lower, upper
        return (untried.pop(), 0, _RUNGS[0]) if untried else None

    finished, now_s = [], 0.0
    while now_s < table.budget_s and (job := next_job()):
        row, done, last_epoch = job
        now_s += table.seconds[row, done:last_epoch].sum()
        reached[last_epoch].append(row)
        if last_epoch == EPOCHS:
            finished.append((now_s, row))
    return finished


def _pruned_tpe(table, seed):
    """Optuna's TPE on the score alone, with its successive-halving pruner at ASHA's rungs."""
    distributions, rows = _distributions(table), _UnusedRows(table, seed)
    sampler = optuna.samplers.TPESampler(seed=seed)
    pruner = optuna.pruners.SuccessiveHalvingPruner(_RUNGS[0], _REDUCTION)
    # The sampler is told the row that was trained, so the pruner needs a study of its own.
    pruning = optuna.create_study(direction="maximize", pruner=pruner)
    told, finished, now_s = [], [], 0.0
    while rows.left and now_s < table.budget_s:
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials(told)
        row, trial, curve = rows.take_nearest(study.ask(distributions).params), pruning.ask(), {}
        for epoch in range(1, EPOCHS + 1):
            now_s += table.seconds[row, epoch - 1]
            curve[epoch] = table.metrics[row, epoch - 1]
            trial.report(curve[epoch], epoch)
            if epoch < EPOCHS and trial.should_prune():
                break
        else:
            finished.append((now_s, row))
        told.append(
            create_trial(
                state=TrialState.COMPLETE if epoch == EPOCHS else TrialState.PRUNED,
                params={knob: table.rows[row][knob] for knob in distributions},
                distributions=distributions,
                value=curve[epoch],
                intermediate_values=curve,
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
