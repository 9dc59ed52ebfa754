"""What can be done with a sweep that exists: look at it, pick from it, stop it, redraw it."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.files import write_file
from sweeper.base.record import updated
from sweeper.config.config_file import Config, format_config
from sweeper.config.price import Prices
from sweeper.config.secrets import holds_secrets
from sweeper.config.spec import SweepSpec
from sweeper.report.commands import pick_invocation
from sweeper.report.outputs.trial_config import config_of
from sweeper.report.recommendation import Recommendation, recommend
from sweeper.state.front import PickCriteria
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder, find_sweep, sweeps_in
from sweeper.tracking.sync import MlflowSync, RunAddress
from sweeper.tracking.uri import chosen_uri, has_credentials, redacted
from sweeper.workload.observer import Observer

_STOP_PATIENCE_S = 60.0
_MLFLOW_PATIENCE_S = 1800.0


@dataclass(frozen=True)
class Sweep:
    """A sweep's folder, with its state as last read."""

    folder: SweepFolder
    state: SweepState


def open_sweep(path: Path | None, prices: Prices | None = None) -> Sweep:
    """Read a sweep. `prices` stand in for its own, and are not stored."""
    folder = find_sweep(path)
    state = folder.read_state()
    if prices:
        prices.refuse_gaps(trial.ranks for trial in state.trials)
        state.spec = updated(state.spec, prices=prices)
    return Sweep(folder, state)


def list_sweeps(parent: Path | None, observer: Observer) -> list[Sweep]:
    """The sweeps in a folder, newest first. One that cannot be read gets a note instead."""
    if parent and not parent.is_dir():
        raise BadInputError(f"{parent} is not a folder.")
    sweeps = []
    for folder in sweeps_in(parent):
        try:
            sweeps.append(Sweep(folder, folder.read_state()))
        except BadInputError as error:
            observer.note(str(error))
    return sweeps


def recommend_from(
    sweep: Sweep, criteria: PickCriteria, trial: int | None, output: Path | None
) -> tuple[Recommendation, Config]:
    """Pick a trial, and write its config to `output` and any config file that its command needs."""
    folder, state = sweep.folder, sweep.state
    if criteria.by == "price" and state.spec.prices is None:
        raise BadInputError("--by price needs --price, such as 3.06 for an hour of one GPU.")
    recommendation = recommend(state, replace(criteria, prices=state.spec.prices), trial)
    config = config_of(state, folder.name, recommendation.pick)
    files = {output: format_config(config)} if output else {}
    invocation = pick_invocation(state, folder, recommendation.pick.trial)
    if invocation and invocation.config:
        files[invocation.config] = invocation.config_text
    for path, content in files.items():
        try:
            if path != output and holds_secrets(state.spec.command):
                folder.keep_private()
            path.parent.mkdir(parents=True, exist_ok=True)
            write_file(path, content)
        except OSError as error:
            raise BadInputError(f"cannot write {path}: {error.strerror}.") from None
    return recommendation, config


def stop_sweep(path: Path | None) -> Sweep:
    """Stop a sweep, by default the newest that is running, and wait for it to write results."""
    running = [folder for folder in sweeps_in(None) if folder.is_running]
    folder = running[0] if running and path is None else find_sweep(path)
    if not folder.is_running:
        raise SweeperError(f"{folder.path} is not running.")
    deadline = time.monotonic() + _STOP_PATIENCE_S
    folder.stop_request.touch()
    while folder.is_running:
        if time.monotonic() > deadline:
            raise SweeperError(f"{folder.path} was asked to stop, but is still running.")
        time.sleep(0.1)
    return Sweep(folder, folder.read_state())


def save_results(folder: SweepFolder, state: SweepState, observer: Observer) -> None:
    """Write a sweep's result files. A failure to write them is only noted."""
    from sweeper.report.files import result_files, write_results

    try:
        if holds_secrets(state.spec.command):
            folder.keep_private()
        write_results(result_files(folder, state))
    except OSError as error:
        observer.note(f"The result files could not be written: {error.strerror}.")


def rebuild_report(sweep: Sweep, tracking_uri: str | None, observer: Observer) -> None:
    """Make anew all that derives from the journal: the result files, study.db and MLflow's copy."""
    from sweeper.search.study import StudyCopy

    uri = stored_tracking_uri(sweep.state.spec, tracking_uri)
    save_results(sweep.folder, sweep.state, observer)
    if sweep.state.phase != "running":  # else its driver keeps both up to date
        StudyCopy(sweep.folder.study).update(sweep.state)
        update_mlflow(sweep, uri)


def update_mlflow(sweep: Sweep, uri: str | None) -> RunAddress:
    """Bring MLflow's copy up to date, or for a running sweep only find it."""
    with MlflowSync(sweep.folder, uri, only_find=sweep.state.phase == "running") as mlflow:
        result = mlflow.finish(_MLFLOW_PATIENCE_S)
    if isinstance(result, str):
        raise SweeperError(f"MLflow could not be updated: {result}")
    return result


def stored_tracking_uri(spec: SweepSpec, given: str | None) -> str | None:
    """The URI to use now. Credentials are never stored, so they must be given again."""
    if given:
        return chosen_uri(given)
    if spec.tracking_uri is None or not has_credentials(spec.tracking_uri):
        return spec.tracking_uri
    if (from_environment := chosen_uri(None)) and redacted(from_environment) == spec.tracking_uri:
        return from_environment
    raise BadInputError(
        f"this sweep logs to {spec.tracking_uri}, whose credentials were not stored. "
        "Pass --tracking-uri or set MLFLOW_TRACKING_URI."
    )
