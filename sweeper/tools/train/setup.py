"""Everything that `sweeper train` checks and fetches before it trains."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.base.text import counted
from sweeper.config.command import Command
from sweeper.config.config_file import Config, Measured
from sweeper.config.loading import CacheAccess
from sweeper.config.option import is_given
from sweeper.config.plan import Portions
from sweeper.config.ranks import RANKS_KNOB, ranks_of
from sweeper.config.sweep_file import parse_assignments, parse_values
from sweeper.standalone.hardware import hardware_for
from sweeper.standalone.lone_jobs import completed
from sweeper.state.hardware import Hardware
from sweeper.training.registry import task_names
from sweeper.training.sweepable import Sweepable
from sweeper.workload.cache import cache_access
from sweeper.workload.loading import open_runner, read_config, stored_fingerprint
from sweeper.workload.observer import Observer
from sweeper.workload.request import TrainRequest
from sweeper.workload.runner import Runner

_DOWNLOAD_S = 3600.0


@dataclass(frozen=True)
class TrainSetup:
    """A training that is ready to start."""

    runner: Runner
    config: Config
    hardware: Hardware
    threads: int
    weights: Path | None
    cache: CacheAccess
    repeats: Measured | None  # for --as-trial
    identity: str  # equal for runs that can share a checkpoint


def set_up_training(request: TrainRequest, observer: Observer) -> TrainSetup:
    """Read the config and its data, find the hardware and fetch the weights."""
    task, config, stored = _requested_config(request)
    asked = request.workload
    cache, ranks = cache_access(config.cache, config.data), ranks_of(config.knobs)
    if asked.gpus and asked.gpus > ranks:
        raise BadInputError(
            f"the config trains on {counted(ranks, 'GPU')}. To use {asked.gpus}, pass "
            f"--set {RANKS_KNOB}={asked.gpus}, which also enlarges the global batch."
        )
    hardware = hardware_for(ranks, asked.gpus, config.cores, observer)
    runner = open_runner(
        task,
        config.data,
        config.split_seed,
        observer.reading_data,
        config.data_options,
        fingerprint=stored,
    )
    config, fingerprint = completed(runner, config, hardware, observer), runner.summary.fingerprint
    for note in runner.check_limits(asked.limits, hardware):
        observer.note(note)
    weights, sha256 = _starting_weights(runner, config)
    threads = len(hardware.slots[0])
    if request.as_trial:
        _refuse_if_not_repeatable(config, fingerprint, sha256, hardware, observer)
        threads = config.cores or threads  # it decides the order of sums, and so the weights
    former = task.former_values  # left out, so that a checkpoint from before them is still found
    facts: list[object] = [
        config.task,
        {name: value for name, value in config.knobs.items() if value != former.get(name)},
        config.epochs,
        config.seed,
        fingerprint,
        sha256,
    ]
    repeats = config.measured if request.as_trial else None
    if repeats and (repeats.seeds or repeats.portions != Portions()):
        facts += [repeats.seeds, repeats.portions.model_dump()]
    if config.command:  # without what changes no weights
        facts.append(
            config.command.model_dump_json(exclude={"inputs": True, "results": {"best_epoch"}})
        )
    identity = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:8]
    return TrainSetup(runner, config, hardware, threads, weights, cache, repeats, identity)


def _requested_config(request: TrainRequest) -> tuple[Sweepable, Config, str | None]:
    """The task, the config with the flags applied, and the fingerprint to read its data by."""
    asked, path = request.workload, Path(request.workload.task)
    is_task = asked.task in task_names() or ".py:" in path.name
    if is_task and not path.exists():
        raise BadInputError(
            f"`train` takes a config, not a task. `sweeper diagnose {path} -o FILE` "
            "writes one, and so does a sweep."
        )
    given = parse_assignments("--set", asked.assignments)
    task, config = read_config(path, asked.cache, given)
    stored = stored_fingerprint(path, config, bool(asked.data))
    if asked.assignments:
        if request.as_trial:
            raise BadInputError("--as-trial repeats the trial exactly. Leave out --set.")
        assigned = parse_values(given, task.all_knobs)
        config = updated(config, knobs=config.knobs | assigned, measured=None)
    changed = [name for name in ("epochs", "seed") if is_given(asked, name)]
    if request.as_trial and (request.cores or changed):
        flag = "cores" if request.cores else changed[0]
        raise BadInputError(f"--as-trial repeats the trial exactly. Leave out --{flag}.")
    epochs = asked.epochs if "epochs" in changed else config.epochs
    if request.as_trial and config.measured:
        epochs = config.measured.epochs
    elif config.command and epochs != config.epochs:
        _refuse_if_length_is_fixed(config.command)
    data, weights = asked.data or config.data, request.weights or config.weights
    config = updated(
        config,
        epochs=epochs,
        seed=asked.seed if "seed" in changed else config.seed,
        cores=request.cores or config.cores,
        data=data and data.resolve(),
        weights=weights and weights.resolve(),
    )
    return task, config, stored


def _refuse_if_length_is_fixed(command: Command) -> None:
    if not command.takes_epochs:
        raise BadInputError(
            "this command sets its own length. Pass {epochs} to it, or leave out --epochs."
        )


def _starting_weights(runner: Runner, config: Config) -> tuple[Path | None, str | None]:
    named = {"": config.weights} if config.weights else {}
    weights = runner.gather_weights([config.knobs], named, _DOWNLOAD_S)
    for backbone, origin in weights.origins.items():
        if origin.missing_because:
            raise BadInputError(
                f"no pretrained weights for {backbone}: {origin.missing_because}. "
                "Pass --weights FILE, or --set pretrained=false."
            )
        return weights.files[backbone], origin.sha256
    return None, None


def _refuse_if_not_repeatable(
    config: Config, fingerprint: str, sha256: str | None, hardware: Hardware, observer: Observer
) -> None:
    measured = config.measured
    if measured is None:
        raise BadInputError("--as-trial needs a config from a sweep, with its `measured` section.")
    if measured.data_fingerprint != fingerprint:
        raise BadInputError("the data is not what the trial ran on. Leave out --as-trial.")
    if measured.weights_sha256 != sha256:
        raise BadInputError("the starting weights are not the trial's. Leave out --as-trial.")
    if measured.hardware != hardware.slot_description or hardware.gpus:
        observer.note(
            f"The trial ran on {measured.hardware}. Only the same CPU repeats it to the last digit."
        )
