"""Writes a sweep file for a command as it is typed today, with familiar settings as knobs."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.config.placeholders import as_template
from sweeper.config.secrets import SecretFinder
from sweeper.config.space import Range
from sweeper.script.outputs import fixed_outputs

# By a setting's last word, so that Hydra's `data.batch_size=32` counts.
_KNOBS = {
    **dict.fromkeys(("batch_size", "batchsize", "batch", "bs"), "batch_size"),
    **dict.fromkeys(("lr", "lr0", "learning_rate"), "lr"),
    **dict.fromkeys(("workers", "num_workers"), "workers"),
    **dict.fromkeys(("epochs", "max_epochs", "num_epochs", "n_epochs"), "epochs"),
    "seed": "seed",
}
_WHOLE = re.compile(r"\d{1,9}", re.ASCII)
_NUMBER = re.compile(r"(\d{1,9}\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)
_RESULTS = """\
# Each epoch, the command prints a line such as:  sweeper: {"epoch": 1, "metric": 0.71}
# To leave it unchanged, describe a line that it prints already:
# results:
#   patterns: ['epoch (?P<epoch>\\d+).*accuracy (?P<metric>[\\d.]+)']
metric: accuracy
# goal: minimize # for a loss
"""


def command_file(words: Sequence[str], data: Path | None, settings: str) -> tuple[str, list[str]]:
    """The sweep file's text, with `settings` in it, and what the user has yet to do."""
    command, found = _with_placeholders([as_template(it) for it in words])
    if data:
        command = _with_data_dir(command, data)
    notes = ["Say under `results` how it prints its score, unless it prints `sweeper:` lines."]
    for output in list(fixed_outputs(command, Path())):
        command[output.at] = output.for_trials
        notes.append(f"{output.option} now names each trial's own folder, not {output.path}.")
    finder = SecretFinder()
    command = list(finder.in_arguments(command))
    if finder.values:
        notes.append(f"Secrets are kept out of the file, so export {' and '.join(finder.values)}.")
    text = "# Run this with: sweeper run THIS_FILE\n"
    text += f"command: {json.dumps(command, ensure_ascii=False)}\n{settings}"
    if "epochs" not in found:
        notes.append("Set `epochs` to as many as it trains, or pass it {epochs}.")
    text += f"epochs: {found.pop('epochs', 1)}\n"
    text += f"seed: {found.pop('seed')}\n" if "seed" in found else ""
    text += f"\n{_RESULTS}\n"
    if not found:
        notes.append(
            "Put {NAME} in the command for each setting to try, and list it under `knobs`."
        )
        text += '# With --batch-size, "{batch_size}" in the command:\n'
        text += "# baseline: {batch_size: 32}\n# knobs: {batch_size: [16, 32, 64]}\n"
        return text, notes
    text += "# What you run today, and the values to try.\nbaseline:\n"
    text += "".join(f"  {name}: {value}\n" for name, value in found.items())
    text += "knobs:\n" + "".join(f"  {name}: {_around(name, it)}\n" for name, it in found.items())
    notes.append(
        f"It sweeps {', '.join(found)}. For other settings that cost time, such as the frames or "
        "the model's size, put {NAME} in the command and list its values under `knobs`."
    )
    if "workers" in found:
        text += "speed_knobs: [workers] # these cannot change the score\n"
    return text, notes


def _with_data_dir(command: list[str], data: Path) -> list[str]:
    for at, word in enumerate(command):
        name, equals, value = word.rpartition("=")
        if value and Path(value) == data:
            return [*command[:at], f"{name}{equals}{{data_dir}}", *command[at + 1 :]]
    raise BadInputError(f"--data {data} is not among the command's arguments. Leave it out.")


def _with_placeholders(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The command with a placeholder for each familiar setting, and the values that those had."""
    command, found = list(words), dict[str, str]()
    for at, word in enumerate(words[1:], start=1):
        name, equals, value = word.partition("=")
        if not equals:
            name, value = words[at - 1] if words[at - 1].startswith("--") else "", word
        knob = _KNOBS.get(name.lstrip("-+").rpartition(".")[2].replace("-", "_").lower())
        is_number = (_NUMBER if knob == "lr" else _WHOLE).fullmatch(value)
        if knob is None or knob in found or not is_number:
            continue
        if float(value) or knob in ("workers", "seed"):
            command[at], found[knob] = f"{name}={{{knob}}}" if equals else f"{{{knob}}}", value
    return command, found


def _around(knob: str, value: str) -> str:
    if knob == "lr":
        return str(Range(low=float(value) / 10, high=float(value) * 10, log=True))
    count = int(value)
    others = (0, 2, 4, 8) if knob == "workers" else (max(1, count // 2), 2 * count)
    return str(sorted({count, *others}))
