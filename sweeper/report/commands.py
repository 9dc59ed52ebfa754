"""The shell commands that a report offers for copying."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

from sweeper.base.record import updated
from sweeper.base.units import parse_duration
from sweeper.config.placeholders import names_in, scaled_names_in
from sweeper.config.secrets import without_secrets
from sweeper.report.comparison import baseline_budget
from sweeper.script.invocation import Invocation
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial
from sweeper.store.folder import SweepFolder

_PROJECT_DEPTH = 2  # /home is no project
_VARIABLES = {
    "epochs": "PICK_EPOCHS",
    "trial_dir": "PICK_OUTPUT",
    "data_dir": "PICK_DATA",
    "python": "PICK_PYTHON",
}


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
    return command_line("resume", folder.path.resolve(), *resume_flags(state))


def resume_flags(state: SweepState) -> tuple[object, ...]:
    """What `resume_command` has after the sweep's folder."""
    more = ("--trials", state.max_trials) if state.max_trials else ()
    return "--budget", max("1h", baseline_budget(state) or "1h", key=parse_duration), *more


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


def script_of(invocation: Invocation, saved_in: Path | None = None) -> str:
    """The pick as a script that passes its arguments on. Given its folder, it moves with that."""
    command, here = invocation.command, (saved_in or Path("/")).resolve()

    def from_here(path: Path) -> str:
        """Relative where both are in one project, and not merely on one disk."""
        is_near = len(Path(os.path.commonpath((here, path.resolve()))).parts) > _PROJECT_DEPTH
        near = f'"$here"/{shlex.quote(os.path.relpath(path.resolve(), here))}'
        return near if is_near else shlex.quote(str(path))

    defaults = {
        "epochs": str(invocation.epochs),
        "trial_dir": from_here(invocation.trial_dir),
        "data_dir": from_here(invocation.data_dir or here),
        "python": shlex.quote(str(invocation.values()["python"])),
    }
    # A config file is filled in already, and must agree with the command.
    fixed = {name for text in (command.config_text, *command.cleanup) for name in names_in(text)}
    texts = *command.setup, *command.arguments, *command.evaluate, *command.env.values()
    fixed |= {name for text in texts for name in scaled_names_in(text)}
    if command.placeholders & {"config", "checkpoint", "resume", "cid_file"} or command.config:
        fixed.add("trial_dir")
    variables = {
        name: it for name, it in _VARIABLES.items() if name in command.placeholders - fixed
    }
    if "stop_epoch" in command.placeholders and "stop_epoch" not in fixed and "epochs" not in fixed:
        variables |= {"epochs": _VARIABLES["epochs"], "stop_epoch": _VARIABLES["epochs"]}
    settings = [
        f'[ -n "${variable}" ] || {variable}={defaults[name]}'
        for name, variable in _VARIABLES.items()
        if name in variables
    ]
    paths = [variables[name] for name in ("trial_dir", "data_dir") if name in variables]
    settings += [f'case "${it}" in /*) ;; *) {it}="$PWD/${it}" ;; esac' for it in paths]
    steps = replace(invocation, variables=variables).shell_steps('"$@"')
    heading = "# The pick, on all the data. Arguments are added to its command"
    heading += ", and these variables can be set." if settings else "."
    start = ["#!/bin/sh", "set -e", 'here=$(cd "$(dirname "$0")" && pwd -P)', heading, *settings]
    return "\n".join([*start, f"cd {from_here(command.folder)}", *steps, ""])
