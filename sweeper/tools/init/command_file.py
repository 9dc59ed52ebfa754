"""Writes the sweep file for a command, and says what was chosen and what is left to do."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.config.command import ResultSource
from sweeper.config.secrets import SecretFinder
from sweeper.script.programs.typed import ROLES, TypedCommand
from sweeper.tools.init.draft import Draft, epochs_in_all
from sweeper.tools.init.scores import Candidate

_NO_RESULTS = """\
# Each epoch, the command prints a line such as:  sweeper: {"epoch": 1, "metric": 0.71}
# To leave it unchanged, describe a line that it prints already:
# results:
#   patterns: ['epoch (?P<epoch>\\d+).*accuracy (?P<metric>[\\d.]+)']
metric: accuracy
# goal: minimize # for a loss
"""
_NO_KNOBS = """\
# With --batch-size, "{batch_size}" in the command:
# baseline: {batch_size: 32}
# knobs: {batch_size: [16, 32, 64]}
"""
_MORE_KNOBS = "put {NAME} in the command and list its values under `knobs`."


def command_file(draft: Draft, data: Path | None, settings: str) -> tuple[str, list[str]]:
    """The sweep file's text, with `settings` in it, and notes for the user."""
    words, notes, score = draft.template.words, [*draft.notes], draft.score
    if data:
        words = with_data_dir(words, data)
    finder = SecretFinder()
    words = list(finder.in_arguments(words))
    if finder.values:
        notes.append(f"Secrets are kept out of the file, so export {' and '.join(finder.values)}.")
    text = "# Run this with: sweeper run THIS_FILE\n"
    if setup := draft.template.setup:
        text += "# It writes to a fixed path, so it runs in its trial's folder, among links.\n"
        text += _listed("setup", setup)
        notes.append("Each trial runs in a folder of its own, with links to the files in this one.")
    if score and score.split == "unknown" and not score.doubt:
        notes.append(f"Check that {score.name} is of the validation data, as nothing says so.")
    if score and not any(epoch.score for epoch in score.scores):
        notes.append(
            "A score of 0 is usual after a few steps, but confirms nothing. To see real ones "
            "read: sweeper init --from-log FILE"
        )
    if "lr" not in draft.template.domains:
        notes += _ignored_rates(draft.command)
    if option := draft.template.validates_by:
        notes.append(f"{option} is now 1, as a trial needs a score in its last epoch.")
    length, length_note = _length(draft)
    text += _listed("command", words) + settings + length + _seeds(draft)
    text += f"\n{_results(score) if score else _NO_RESULTS}\n{_space(draft)}"
    return text, [_space_note(draft), length_note, *notes]


def with_data_dir(command: list[str], data: Path) -> list[str]:
    for at, word in enumerate(command):
        name, equals, value = word.rpartition("=")
        if value and Path(value) == data:
            return [*command[:at], f"{name}{equals}{{data_dir}}", *command[at + 1 :]]
    raise BadInputError(f"--data {data} is not among the command's arguments. Leave it out.")


def _results(score: Candidate) -> str:
    """The keys of a sweep file that read this score."""
    results, text = score.results, f"metric: {json.dumps(score.name)}\n"
    if score.name == "metric" and results == ResultSource():
        return text + "# goal: minimize # if the metric of its `sweeper:` lines is a loss\n"
    text += f"goal: {'minimize' if score.is_a_loss else 'maximize'}\n"
    text += "results:\n" if results != ResultSource() else ""
    if results.patterns:
        quoted = (pattern.replace("'", "''") for pattern in results.patterns)
        text += "  patterns:\n" + "".join(f"    - '{pattern}'\n" for pattern in quoted)
    if results.file:
        keys = {field: names[0] for field, names in results.keys.items()}
        text += f"  file: {_json(results.file)}\n  keys: {_json(keys)}\n"
    if results.first_epoch is not None:
        text += f"  first_epoch: {results.first_epoch}\n"
    if results.percent:
        text += "  percent: true\n"
    if results.best_epoch:
        text += "  best_epoch: true # as the program keeps those weights\n"
    return text


def _ignored_rates(command: TypedCommand) -> Iterator[str]:
    for name, conditions in command.format.ignored.items():
        if re.fullmatch(ROLES["lr"], name) and command.matches(conditions):
            causes = (command.settings[it] for it in conditions if it in command.settings)
            typed = " and ".join(f"{cause.option}={cause.value}" for cause in causes)
            yield f"{name} is no knob, as it has no effect with {typed}."


def _length(draft: Draft) -> tuple[str, str]:
    """The file's line about epochs, and a sentence on it."""
    template, output, score = draft.template, draft.output, draft.score
    if template.epochs:
        note = f"The pick is for your {counted(template.epochs, 'epoch')}; trials may be shorter."
        if scaled := template.scaled:
            note += f" The schedule shrinks with them: {some_of(scaled)}."
        return f"target_epochs: {template.epochs} # of your real run\n", note
    if template.takes_epochs:
        return "# target_epochs: 100\n", "Set `target_epochs` to the length of your real run."
    count = None
    if output and score:
        has_ended = output.exit_code == 0 or output.line_numbers is not None
        count = score.scores[-1].epoch if has_ended else epochs_in_all(output)
    if count:
        note = (
            "No option sets its epochs, so each trial is a whole run. If one does, pass {epochs}."
        )
        return f"epochs: {count} # as many as it reports\n", note
    return "epochs: 1\n", "Set `epochs` to as many as it trains, or pass it {epochs}."


def _seeds(draft: Draft) -> str:
    if draft.template.seed is not None:
        return f"seed: {draft.template.seed}\n"
    command = draft.command
    if not command.source.may_seed and not any("seed" in name for name in command.settings):
        return "fresh_seeds: 2 # it sets no seed, so each run differs\n"
    return ""


def _space(draft: Draft) -> str:
    template = draft.template
    text = "# What you run today, and the values to try.\nbaseline:\n" if template.baseline else ""
    for name, value in template.baseline.items():
        text += f"  {name}: {_json(value) if name == 'amp' else value}\n"
    if not template.domains:
        return text + _NO_KNOBS
    text += "knobs:\n" + "".join(f"  {name}: {it}\n" for name, it in template.domains.items())
    if "workers" in template.domains:
        text += (
            "speed_knobs: [workers] # chosen by time alone; it may move a score as a seed does\n"
        )
    return text


def _space_note(draft: Draft) -> str:
    template = draft.template
    knobs = ", ".join(_described(draft))
    if not template.domains:
        return f"No setting to vary was found. For each one, {_MORE_KNOBS}"
    return f"It sweeps {knobs}. For another setting that costs time, {_MORE_KNOBS}"


def _described(draft: Draft) -> Iterator[str]:
    for name in draft.template.domains:
        yield f"{name} (yours: {draft.template.baseline[name] or 'off'})"


def _listed(key: str, words: list[str]) -> str:
    """A YAML list, with lines broken before an option."""
    lines = [f"{key}: ["]
    for before, word in zip(["", *words], words, strict=False):
        is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
        if before and not is_value and len(lines[-1]) + len(word) > 76:
            lines.append("  ")
        lines[-1] += f"{_json(word)}, "
    return "\n".join(line.rstrip() for line in lines).removesuffix(",") + "]\n"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
