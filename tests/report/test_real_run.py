"""The real run's length, in the files that a sweep leaves and in what `train` says."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml

from sweeper.base.errors import BadInputError
from sweeper.cli.views.train import print_training
from sweeper.config.config_file import format_config, open_config, parse_config
from sweeper.config.options import SweepRequest
from sweeper.config.plan import Fidelity, Plan, Portions
from sweeper.report.outputs.repeat import repeating_file
from sweeper.report.outputs.trial_config import config_of
from sweeper.state import events
from sweeper.state.front import default_pick
from sweeper.state.trial import Retraining
from sweeper.store.training_folder import TrainingFolder
from sweeper.tools.train.run import SweepResult, Training
from sweeper.tools.train.setup import set_up_training
from sweeper.workload.observer import Observer
from sweeper.workload.request import TrainRequest
from tests.support.commands import TOY
from tests.support.made_up import listed_sweep
from tests.support.simulation import KNOBS, Truth, make_epoch


def swept(**spec):
    return listed_sweep([{"frames": 8}], lambda knobs: Truth(2, 0.7), **spec).state


@pytest.fixture
def config():
    """For 40 epochs, from a trial of 3 that also ran for 9 on half of the data."""
    state = swept(target_epochs=40)
    fidelity = Fidelity(portions=Portions(train=0.5), train_items=5, epochs=9)
    state.raised = events.FidelityRaised(fidelity=fidelity, finalists=(0,), seed=9)
    higher_run = Retraining(9, 9, events.Score(metric=0.8))
    state.trials[0] = replace(state.trials[0], higher_run=higher_run)
    return config_of(state, "sweep", default_pick(state))


def test_the_config_is_for_the_real_run_and_says_what_was_measured(config, tmp_path):
    (path := tmp_path / "recommended.yaml").write_text(format_config(config))
    assert parse_config(open_config(path), "toy", KNOBS) == config
    higher = config.measured.higher_fidelity
    assert (config.epochs, config.measured.epochs) == (40, 3)
    assert (higher.metric, higher.epochs, higher.data_fraction) == (0.8, 9, 0.5)


def test_the_repeat_file_keeps_the_real_runs_length_when_trials_were_cut():
    state = swept(epochs=3, noise_allowance=0.01)
    assert {"target_epochs", "within"}.isdisjoint(yaml.safe_load(repeating_file(state)))
    state.plan = Plan(
        epochs=2, train_items=10, val_items=1, usual_epoch_time_s=1, expected_trials=1, reserve_s=0
    )
    written = yaml.safe_load(repeating_file(state))
    assert (written["epochs"], written["target_epochs"]) == (2, 3)


@pytest.mark.parametrize(("measured_epochs", "repeated"), [({"epochs": 3}, 3), ({}, 40)])
def test_a_trial_is_repeated_for_the_epochs_it_ran(tmp_path, measured_epochs, repeated):
    path = tmp_path / "config.yaml"
    body = {"task": TOY, "epochs": 40, "knobs": {"batch_size": 8}}
    path.write_text(yaml.safe_dump(body))
    body["measured"] = measured_epochs | {
        "sweep": "s",
        "trial": 1,
        "metric": 0.5,
        "epoch_time_s": 1,
        "epoch_time_estimated": False,
        "hardware": "a CPU",
        "data_fingerprint": set_up_training(
            TrainRequest(SweepRequest(task=str(path))), Observer()
        ).runner.summary.fingerprint,
    }
    path.write_text(yaml.safe_dump(body))
    assert (
        set_up_training(TrainRequest(SweepRequest(task=str(path))), Observer()).config.epochs == 40
    )
    assert (
        set_up_training(
            TrainRequest(SweepRequest(task=str(path)), as_trial=True), Observer()
        ).config.epochs
        == repeated
    )


def test_a_command_that_sets_its_own_length_is_not_trained_for_another(tmp_path):
    (path := tmp_path / "config.yaml").write_text(
        'command: [echo, "{x}"]\nepochs: 3\nknobs: {x: 1}'
    )
    with pytest.raises(BadInputError, match="sets its own length"):
        set_up_training(TrainRequest(SweepRequest(task=str(path), epochs=30)), Observer())


def test_a_trainings_result_stands_beside_the_sweeps(config, tmp_path):
    curve = [make_epoch(number, 0.9) for number in range(1, 41)]
    in_sweep = SweepResult(config.measured, data_fraction=0.15, is_same_data=True)
    folder = TrainingFolder(tmp_path)
    training = Training(config, "top1", True, folder, (0,), [curve], "a CPU", None, 1.0, in_sweep)
    lines = []
    out = SimpleNamespace(as_json=False, line=lambda text, style="": lines.append(text))
    print_training(out, training, as_trial=False)
    assert "0.900 on all the data for 40 epochs" in lines[0]
    assert "0.700 on 15% of the data for 3 epochs" in lines[1]
    assert "0.800 on 50% of the data for 9 epochs" in lines[2]
    found = training.as_json()["in_sweep"]
    assert (found["metric"], found["epochs"], found["data_fraction"]) == (0.7, 3, 0.15)
