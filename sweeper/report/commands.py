"""The shell commands that a report offers for copying."""

import shlex
from pathlib import Path

from sweeper.base.record import updated
from sweeper.base.units import parse_duration
from sweeper.config.secrets import without_secrets
from sweeper.report.comparison import baseline_budget
from sweeper.script.invocation import Invocation
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial
from sweeper.store.folder import SweepFolder


def command_line(*words: object) -> str:
    """A `sweeper` command, quoted for a shell."""
    return shlex.join(["sweeper", *map(str, words)])


def train_command(state: SweepState, folder: SweepFolder, trial: Trial) -> str:
    """The command that trains `trial`. Until a sweep ends, it has no recommended.yaml to name."""
    if state.ended:
        return command_line("train", folder.recommended.resolve())
    saved = Path("pick.yaml")
    save = command_line("recommend", folder.path.resolve(), "--trial", trial.number, "-o", saved)
    return f"{save} && {command_line('train', saved)}"


def resume_command(state: SweepState, folder: SweepFolder) -> str:
    """The command that adds an hour, or as much as an unscored baseline needs."""
    more = ("--trials", state.max_trials) if state.max_trials else ()
    budget = max("1h", baseline_budget(state) or "1h", key=parse_duration)
    return command_line("resume", folder.path.resolve(), "--budget", budget, *more)


def pick_invocation(state: SweepState, folder: SweepFolder, trial: Trial) -> Invocation | None:
    """The user's own command with a trial's knobs, to run without sweeper; None for a task.

    It runs on all the data, for the whole length, on the first slots. No limit is {max_ram_bytes} =
    0, as Docker has it.
    """
    spec, hardware = state.spec, state.hardware.first(trial.ranks)
    if spec.command is None:
        return None
    outputs = folder.pick_dir(trial.number).absolute()
    config_text = spec.command.config_text  # goes to a private file, and the run needs its secrets
    return Invocation(
        command=updated(without_secrets(spec.command), config_text=config_text),
        knobs=trial.knobs,
        trial_dir=outputs,
        epochs=state.run_epochs,
        seed=spec.seed,
        cores=tuple(core for slot in hardware.slots for core in slot),
        gpus=hardware.gpus,
        max_ram_bytes=spec.limits.max_ram_bytes or 0,
        cid_file=outputs / "container.id",
        data_dir=spec.data.path,
        is_shown=True,
    )


def script_of(invocation: Invocation) -> str:
    """The text of recommended.sh."""
    return "\n".join(["#!/bin/sh", "set -e", *invocation.shell_lines(), ""])
