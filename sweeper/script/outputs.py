"""Finds the options by which a command names its output, which trials must not write over."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.config.placeholders import names_in
from sweeper.script.programs.typed import TypedCommand, normal_name

# The end of a name, so that Hydra's `paths.output_dir` and `hydra.run.dir` count.
_OUTPUT_NAME = re.compile(
    r"o|(.*_)?(out|outputs?|save(_to|_as)?|"
    r"(out|outputs?|save|results?|logs?|logging|exp|experiment|work|run|default_root|tensorboard)"
    r"_?(dir|folder|root|path|file)|(checkpoints?|ckpt|snapshot)_?(dir|folder)|dirpath|save_(model|weights))"
)
_INPUT_NAME = re.compile(
    r"(.*_)?(pretrained|load|init|teacher|resume|restore|base|source|input|hold|held|leave|drop|"
    r"time|fan|exp_file)(_.*)?"
)
_SHORT_NAMES = ("o", "save", "out", "output")  # which may take a word, as in `-o adam`
_NO_PATH = re.compile(r"(?i)true|false|none|null|[\d.]*\d|-.*|.*://.*|")


@dataclass(frozen=True)
class Output:
    """An argument that names a place to write to."""

    at: int  # among the arguments
    option: str
    prefix: str  # of the argument, before the path
    path: str

    @property
    def for_trials(self) -> str:
        """The argument, pointed at each trial's own folder."""
        return self.prefix + self.moved_to("{trial_dir}")

    def moved_to(self, place: str) -> str:
        """The path, as the folder `place` or a file in it."""
        is_file = re.fullmatch(r"\.[a-zA-Z]\w*", Path(self.path).suffix)
        return f"{place}/{Path(self.path).name}" if is_file else place


def fixed_outputs(arguments: Sequence[str], folder: Path) -> Iterator[Output]:
    """The outputs that are the same place in every trial."""
    for at, argument in enumerate(arguments[1:], start=1):
        option, equals, path = argument.partition("=")
        prefix = option + equals
        if not equals:
            option, prefix, path = arguments[at - 1], "", argument
            if not option.startswith("-") or "=" in option:
                continue
        name = re.sub(r"[-.]", "_", option.lstrip("-+"))
        # Ultralytics' `project=` is a folder, whereas `--project` often names one at a tracker.
        is_launchers = not any(word.endswith(".py") for word in arguments[:at])  # as uv's is
        is_project = option == "project" or (name == "project" and "/" in path and not is_launchers)
        is_output = is_project or (_OUTPUT_NAME.fullmatch(name) and not _INPUT_NAME.fullmatch(name))
        if name.rpartition("_")[2] in _SHORT_NAMES and not _looks_like_a_path(path, folder):
            continue
        if is_output and not _NO_PATH.fullmatch(path) and not any(names_in(path)):
            yield Output(at, option, prefix, path)


def outputs_in(command: TypedCommand, place: str, folder: Path) -> dict[str, str]:
    """Values for `with_values` that move the outputs into `place`, also those left at a default."""
    moved = {}
    for name, setting in command.settings.items():
        long_option = f"--{name}" if setting.option.startswith("-") else setting.option
        words = [*command.words[: command.start + 1], f"{long_option}={setting.value}"]
        # A default that is a bare word, as in `--out runs`, is surely no value of another kind.
        if not setting.places and setting.value.isidentifier() and name != "project":
            words[-1] += "" if _NO_PATH.fullmatch(setting.value) else "/"
        for output in fixed_outputs(words, folder):
            if output.at > command.start:
                moved[name] = output.moved_to(place)
    return moved | {
        name: place for name in command.format.outputs if normal_name(name) not in moved
    }


def _looks_like_a_path(text: str, folder: Path) -> bool:
    return "/" in text or "." in text or os.path.lexists(folder / text)


def existing_outputs(arguments: Sequence[str], folder: Path) -> Iterator[Output]:
    """The fixed outputs that already hold something."""
    for output in fixed_outputs(arguments, folder):
        path = folder / Path(output.path).expanduser()
        if path.is_file() or (path.is_dir() and any(path.iterdir())):
            yield output


def refuse_existing_outputs(
    arguments: Sequence[str], folder: Path, inputs: Collection[str]
) -> None:
    """Refuses a command that would overwrite files. The user says that `inputs` are only read."""
    found = (output for output in existing_outputs(arguments, folder) if output.path not in inputs)
    if output := next(found, None):
        raise BadInputError(
            f"{output.option} names {output.path}, which exists, and trials would write over it. "
            f'Replace {arguments[output.at]} with "{output.for_trials}". If the command only '
            "reads it, list it under `inputs`."
        )
