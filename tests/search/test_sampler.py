"""The sampler under a plain `study.optimize`."""

import math
import pickle
import time
from typing import get_args

import optuna
import pytest

from sweeper.config.options import SamplerName
from sweeper.search.proposer import SAMPLERS
from sweeper.search.sampler import GainSampler

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


def study_with(sampler, directions=("maximize", "minimize")):
    return optuna.create_study(directions=directions, sampler=sampler)


def objective(trial):
    width = trial.suggest_int("width", 2, 200, step=2)
    lr = trial.suggest_float("lr", 1e-5, 1, log=True)
    score = math.exp(-(math.log10(lr / 0.003) ** 2)) * (1 - math.exp(-width / 8))
    if trial.suggest_categorical("optimizer", ["sgd", "adam", None]) == "sgd":
        score *= 1 - abs(trial.suggest_float("momentum", 0, 1) - 0.9)
    else:
        score *= 0.7
    return score, width**2


def test_it_spends_less_and_finds_more_than_random_search():
    ours, chance = study_with(GainSampler(seed=0)), study_with(optuna.samplers.RandomSampler(0))
    for study in (ours, chance):
        study.optimize(objective, n_trials=50)
    (score, time), (random_score, random_time) = (
        (max(it.values[0] for it in study.trials), sum(it.values[1] for it in study.trials))
        for study in (ours, chance)
    )
    assert score > max(0.85, random_score), "only the conditional knob leads past 0.7"
    assert time < random_time / 3
    assert all(("momentum" in it.params) == (it.params["optimizer"] == "sgd") for it in ours.trials)
    assert isinstance(pickle.loads(pickle.dumps(ours.sampler)), GainSampler)


def test_it_keeps_to_constraints_and_away_from_failures():
    def limited(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        if y > 0.7:
            raise MemoryError
        trial.set_constraint("ram", x - 0.6)
        return -x - y, 1 + x

    study = study_with(GainSampler(seed=0), ("minimize", "minimize"))
    study.optimize(limited, n_trials=40, catch=[MemoryError])
    later = [it.params for it in study.trials[15:]]
    assert sum(it["x"] > 0.6 or it["y"] > 0.7 for it in later) <= 6  # of 25; by chance 14
    assert min(it.values[0] for it in study.best_trials) < -1.1


def test_parallel_slots_get_different_configurations():
    def slow(trial):
        time.sleep(0.01)
        x = trial.suggest_int("x", 0, 10)
        return -abs(x - 7) - abs(trial.suggest_int("y", 0, 10) - 3), 1 + x

    study = study_with(GainSampler(seed=0))
    study.optimize(slow, n_trials=5)
    study.optimize(slow, n_trials=16, n_jobs=4)
    assert len({tuple(it.params.values()) for it in study.trials[5:]}) == 16


def test_other_objectives_are_refused():
    with pytest.raises(ValueError, match="two objectives"):
        study_with(GainSampler(), ["maximize"]).optimize(lambda _: 0, n_trials=1)


def test_every_sampler_name_has_its_row_in_the_table():
    assert set(SAMPLERS) == set(get_args(SamplerName))
