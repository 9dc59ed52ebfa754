"""Refusing to resume a sweep whose file or code has been edited."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.config.command_file import parse_command
from sweeper.config.knobs import format_value
from sweeper.config.spec import SpaceFile, SweepSpec
from sweeper.config.sweep_file import read_sweep_file
from sweeper.state.likeness import without_folder
from sweeper.state.sweep import SweepState
from sweeper.sweep.code import code_digests
from sweeper.training.sweepable import Sweepable
from sweeper.workload.read_settings import describe_space_file


def refuse_edited_file(spec: SweepSpec, task: Sweepable, sweep: Path) -> None:
    """Refuse if the sweep file's command or space is no longer the stored one."""
    if spec.space_file and spec.space_file.path.exists():
        file = read_sweep_file(spec.space_file.path)
        words = [] if file.entries.keys() & {"task", "command"} else ["--space"]
        words.append(str(file.path))
        if spec.command and without_folder(parse_command(file)) != without_folder(spec.command):
            raise changed(f"the command in {file.path}, or how it is read, has", None, sweep, words)
        now = describe_space_file(file, task)
        if differences := _space_differences(spec.space_file, now):
            raise changed(f"the space in {now.path} has", differences, sweep, words)


def refuse_edited_code(state: SweepState, sweep: Path) -> None:
    """Refuse if the user's code has changed. Until a trial has trained, it may be mended."""
    now = code_digests(state.spec)
    edited = [path for path, digest in state.code.items() if now.get(path, digest) != digest]
    if edited and any(trial.curve for trial in state.trials):
        raise changed(f"the code in {some_of(edited)} has", None, sweep)


def changed(what: str, how: str | None, sweep: Path, words: Sequence[str] = ()) -> BadInputError:
    """The refusal for something that has changed. `words` hand the change to a new sweep."""
    again = shlex.join(["sweeper", "run", *words, "--from", str(sweep)])
    return BadInputError(
        f"{what} changed since this sweep began{f': {how}' if how else ''}. "
        f"Undo that to resume, or start a new sweep from what still holds: {again}"
    )


def _space_differences(before: SpaceFile, now: SpaceFile) -> str:
    def entries(file: SpaceFile) -> dict[str, str]:
        found = {name: str(domain) for name, domain in file.domains.items()}
        found |= {f"baseline {name}": format_value(it) for name, it in file.baseline.items()}
        return found | ({"epochs": str(file.epochs)} if file.epochs else {})

    old, new = entries(before), entries(now)
    return "; ".join(
        f"{name} was {old.get(name, 'not given')} and is {new.get(name, 'not given')}"
        for name in old | new
        if old.get(name) != new.get(name)
    )
