"""What the page says of whichever trial is chosen: its config, its commands and its run time."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import yaml

from sweeper.base.record import updated
from sweeper.base.text import printable
from sweeper.config.config_file import format_config
from sweeper.config.knobs import KnobValue
from sweeper.report.commands import command_line, pick_invocation
from sweeper.report.outputs.trial_config import bare_config, weights_of
from sweeper.report.page.questions import FOLDER
from sweeper.report.recommendation import score_and_time
from sweeper.report.summary import scores_by_epoch
from sweeper.report.timing import full_run
from sweeper.state.front import default_pick, points_of
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

EPOCHS_MARK = 987_654_321  # stands for the epochs that the reader types


class RunFacts(TypedDict):
    """A full run of a trial, for any number of epochs."""

    once_s: float
    each_s: float
    price_a_second: float | None
    note: str


class OwnCommand(TypedDict):
    """The user's own command for a trial."""

    text: str
    follows_epochs: bool  # else it holds only for the sweep's own number


class Choice(TypedDict):
    """One trial, as the page's script reads it."""

    about: str
    config: list[int]  # indices into the shared parts
    curve: list[float | None]
    run: RunFacts | None
    command: str
    advice: str  # what to know before running `command`
    own_command: OwnCommand | None


class Choices(TypedDict):
    """Every trial, and the parts that their configs are made of."""

    trials: list[Choice]
    parts: list[str]


def trial_configs(state: SweepState) -> Choices:
    """Each trial's config as indices into shared `parts`: thousands of YAML dumps take seconds."""
    parts: dict[str, int] = {}

    @functools.cache
    def frame(weights: Path | None) -> tuple[str, str]:
        config = updated(bare_config(state, {}), weights=weights)
        before, _, after = format_config(config).partition("\nknobs: {}\n")
        return f"{before}\nknobs:\n", after

    @functools.lru_cache(maxsize=None, typed=True)
    def line(name: str, value: KnobValue) -> str:
        nested = yaml.safe_dump({"knobs": {name: value}}, allow_unicode=True, width=2**16)
        return nested.partition("\n")[2]

    finished = {point.trial.number for point in points_of(state.trials)}
    pick = default_pick(state) if state.ended else None  # until then it has no files
    trials: list[Choice] = []
    for trial in state.trials:
        origin = weights_of(state, trial.knobs)
        before, after = frame(origin.file if origin else None)
        texts = (before, *(line(name, it) for name, it in trial.knobs.items()), after)
        is_finished = trial.number in finished
        is_written = pick is not None and pick.trial is trial
        about = [
            trial.status,
            f"as measured: {score_and_time(state, trial)}" if trial.measurements else "",
            trial.cause,
        ]
        trials.append(
            {
                "about": printable("; ".join(filter(None, about))),
                "config": [parts.setdefault(text, len(parts)) for text in texts],
                "curve": scores_by_epoch(trial),
                "run": _run(state, trial),
                "command": _command(trial, is_finished, is_written),
                "advice": "" if is_finished else _advice(trial),
                "own_command": _own_command(state, trial, is_written) if is_finished else None,
            }
        )
    return {"trials": trials, "parts": list(parts)}


def _run(state: SweepState, trial: Trial) -> RunFacts | None:
    if (run := full_run(state, trial)) is None:
        return None
    prices, is_cached = state.spec.prices, trial.knobs.get("cache")
    note = "with validation" if trial.curve else "without validation, which was never timed"
    if is_cached and state.spec.traits.controls_loader:
        note += ", and with the sweep's cache"
    return {
        "once_s": run.once_s,
        "each_s": run.each_s,
        "price_a_second": prices.of(trial.ranks, 1.0) if prices else None,
        "note": f"on all the data, {note}",
    }


def _file_of(trial: Trial) -> str:
    return f"trial-{trial.number}.yaml"


def _command(trial: Trial, is_finished: bool, is_written: bool) -> str:
    if is_written:
        return command_line("train", FOLDER.recommended)
    train = command_line("train", _file_of(trial))
    save = command_line("recommend", FOLDER.path, "--trial", trial.number, "-o", _file_of(trial))
    return f"{save} && {train}" if is_finished else train


def _advice(trial: Trial) -> str:
    """`sweeper recommend` writes the configs of finished trials only."""
    aim = "It failed. To try it again" if trial.has_failed else "It is unfinished. To train it"
    return f"{aim}, save its config as {_file_of(trial)} and run:"


def _own_command(state: SweepState, trial: Trial, is_written: bool) -> OwnCommand | None:
    if (usual := pick_invocation(state, FOLDER, trial)) is None:
        return None
    marked = replace(usual, epochs=EPOCHS_MARK)
    text, marked_text = ("\n".join(it.shell_lines()) for it in (usual, marked))
    # The page can change neither a config file nor a value that is worked out from the epochs.
    follows = marked_text.replace(str(EPOCHS_MARK), str(usual.epochs)) == text
    follows = follows and marked.config_text == usual.config_text
    text = marked_text if follows else text
    if usual.config and not is_written:
        write = command_line("recommend", FOLDER.path, "--trial", trial.number)
        text = f"{write} > /dev/null  # writes its config file\n{text}"
    return {"text": text, "follows_epochs": follows}
