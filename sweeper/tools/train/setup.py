"""Everything that `sweeper train` checks and fetches before it trains."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.base.text import counted
from sweeper.config.command import Command
from sweeper.config.config_file import Config, Measured
from sweeper.config.loading import CacheAccess
from sweeper.config.plan import Portions
from sweeper.config.ranks import RANKS_KNOB, ranks_of
from sweeper.config.sweep_file import parse_assignments, parse_values
from sweeper.data.index import DataIndex
from sweeper.script.task import check_limits
from sweeper.standalone.lone_job import completed, hardware_for
from sweeper.state.hardware import Hardware
from sweeper.training.registry import task_names
from sweeper.training.sweepable import AnySweepable
from sweeper.workload.cache import cache_access
from sweeper.workload.command_settings import takes_epochs
from sweeper.workload.data import read_data
from sweeper.workload.loading import read_config
from sweeper.workload.observer import Observer
from sweeper.workload.request import TrainRequest
from sweeper.workload.weights import gather_weights

_DOWNLOAD_S = 3600.0


@dataclass(frozen=True)
class TrainSetup:
    task: AnySweepable
    config: Config
    data: DataIndex[Any]
    hardware: Hardware
    threads: int
    weights: Path | None
    cache: CacheAccess
    repeats: Measured | None  # for --as-trial
    identity: str  # equal for runs that can share a checkpoint


def set_up_training(request: TrainRequest, observer: Observer) -> TrainSetup:
    task, config = _requested_config(request)
    cache, ranks = cache_access(config.cache, config.data), ranks_of(config.knobs)
    if request.gpus and request.gpus > ranks:
        raise BadInputError(
            f"the config trains on {counted(ranks, 'GPU')}. To use {request.gpus}, pass "
            f"--set {RANKS_KNOB}={request.gpus}, which also enlarges the global batch."
        )
    hardware = hardware_for(ranks, request.gpus, config, observer)
    data = read_data(
        task, config.data, config.split_seed, observer.reading_data, config.data_options
    )
    config = completed(task, config, data, hardware, observer)
    for note in check_limits(config.command, request.limits, hardware) if config.command else ():
        observer.note(note)
    weights, sha256 = _starting_weights(task, config, data)
    threads = len(hardware.slots[0])
    if request.as_trial:
        _refuse_if_not_repeatable(config, data, sha256, hardware, observer)
        threads = config.cores or threads  # it decides the order of sums, and so the weights
    facts: list[object] = [
        config.task,
        config.knobs,
        config.epochs,
        config.seed,
        data.fingerprint(),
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
    return TrainSetup(task, config, data, hardware, threads, weights, cache, repeats, identity)


def _requested_config(request: TrainRequest) -> tuple[AnySweepable, Config]:
    is_task = str(request.config) in task_names() or ".py:" in request.config.name
    if is_task and not request.config.exists():
        raise BadInputError(
            f"`train` takes a config, not a task. `sweeper diagnose {request.config} -o FILE` "
            "writes one, and so does a sweep."
        )
    given = parse_assignments("--set", request.assignments)
    task, config = read_config(request.config, request.cache, given)
    if request.assignments:
        if request.as_trial:
            raise BadInputError("--as-trial repeats the trial exactly. Leave out --set.")
        assigned = parse_values(given, task.all_knobs)
        config = updated(config, knobs=config.knobs | assigned, measured=None)
    changes = {"epochs": request.epochs, "seed": request.seed, "cores": request.cores}
    changes = {name: value for name, value in changes.items() if value is not None}
    if request.as_trial and changes:
        raise BadInputError(f"--as-trial repeats the trial exactly. Leave out --{min(changes)}.")
    if request.as_trial and config.measured:
        changes["epochs"] = config.measured.epochs
    elif config.command and request.epochs not in (None, config.epochs):
        _refuse_if_length_is_fixed(config.command)
    paths = {"data": request.data or config.data, "weights": request.weights or config.weights}
    resolved = {name: path.resolve() for name, path in paths.items() if path}
    return task, config.model_copy(update={**changes, **resolved})


def _refuse_if_length_is_fixed(command: Command) -> None:
    if not takes_epochs(command):
        raise BadInputError(
            "this command sets its own length. Pass {epochs} to it, or leave out --epochs."
        )


def _starting_weights(
    task: AnySweepable, config: Config, data: DataIndex[Any]
) -> tuple[Path | None, str | None]:
    named = {"": config.weights} if config.weights else {}
    weights = gather_weights(task, data, [config.knobs], named, _DOWNLOAD_S)
    for backbone, origin in weights.origins.items():
        if origin.missing_because:
            raise BadInputError(
                f"no pretrained weights for {backbone}: {origin.missing_because}. "
                "Pass --weights FILE, or --set pretrained=false."
            )
        return weights.files[backbone], origin.sha256
    return None, None


def _refuse_if_not_repeatable(
    config: Config, data: DataIndex[Any], sha256: str | None, hardware: Hardware, observer: Observer
) -> None:
    measured = config.measured
    if measured is None:
        raise BadInputError("--as-trial needs a config from a sweep, with its `measured` section.")
    if measured.data_fingerprint != data.fingerprint():
        raise BadInputError("the data is not what the trial ran on. Leave out --as-trial.")
    if measured.weights_sha256 != sha256:
        raise BadInputError("the starting weights are not the trial's. Leave out --as-trial.")
    if measured.hardware != hardware.slot_description or hardware.gpus:
        observer.note(
            f"The trial ran on {measured.hardware}. Only the same CPU repeats it to the last digit."
        )
