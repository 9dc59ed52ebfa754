"""A command sweep's pick, as something to run without sweeper."""

from typing import Any

from sweeper.config.secrets import without_secrets
from sweeper.script.invocation import Invocation
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial
from sweeper.store.folder import SweepFolder


def pick_invocation(state: SweepState, folder: SweepFolder, trial: Trial) -> Invocation | None:
    """The real run of a trial: on all the data, for the whole length, on the first slots.

    No limit is {max_ram_bytes} = 0, as Docker has it.
    """
    spec, hardware = state.spec, state.hardware.first(trial.ranks)
    if spec.command is None:
        return None
    outputs = folder.pick_dir(trial.number).absolute()
    own_config = {"config_text": spec.command.config_text}  # a private file, which the run needs
    return Invocation(
        command=without_secrets(spec.command).model_copy(update=own_config),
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
    return "\n".join(["#!/bin/sh", "set -e", *invocation.shell_lines(), ""])


def command_facts(invocation: Invocation | None) -> dict[str, Any]:
    if invocation is None:
        return {}
    return {
        "command": invocation.filled(invocation.command.arguments),
        "env": invocation.own_environment(),
        "cwd": str(invocation.command.folder),
        "script": script_of(invocation),
    }
