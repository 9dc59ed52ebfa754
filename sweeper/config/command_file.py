"""The keys of a sweep file that describe a command."""

import re
import shlex
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text
from sweeper.base.yaml_tree import MAX_BYTES, YamlNode
from sweeper.config.command import FIELDS, Command, ResultSource
from sweeper.config.goal import Goal, parse_goal
from sweeper.config.knobs import parse_integer, parse_switch
from sweeper.config.secrets import without_secrets
from sweeper.config.sweep_file import COMMAND_KEYS, SweepFile

_ENGINE = re.compile(
    r"(?<![\w.-])(docker|podman|nerdctl)([ -]compose)?( container)? run\b|^(sudo )?tao "
)
_OF_A_SHELL = re.compile(r"&&|\|\|?|;|&|\d?>>?.*|<")
OF_A_LOSS = re.compile(
    r"loss|error|entropy|perplexity|(?<![a-z])(err|r?mse|mae|mape|nll|ppl|[wce]er|fid)(?![a-z])",
    re.IGNORECASE,
)


def parse_command(file: SweepFile) -> Command | None:
    """The file's command, or None for a file about a task."""
    entries = file.entries
    if "command" not in entries:
        if stray := [key for key in COMMAND_KEYS if key in entries]:
            raise entries[stray[0]].error(f"`{stray[0]}` goes with a `command`, and there is none.")
        return None
    setup, evaluate, cleanup = (
        _arguments(entries.get(key)) for key in ("setup", "evaluate", "cleanup")
    )
    if not (arguments := _arguments(entries["command"])):
        raise entries["command"].error("the command is empty.")
    name, goal = _metric(file)
    results = _results(entries.get("results", YamlNode(None, "")), goal)
    config = file.value("config", file.path_to)
    is_container = file.value("container", lambda text: parse_switch(text, "container"))
    command = Command(
        folder=(file.value("folder", file.path_to) or file.path.parent).absolute(),
        arguments=arguments,
        setup=setup,
        evaluate=evaluate,
        cleanup=cleanup,
        env=_environment(entries.get("env", YamlNode(None, ""))),
        config=config and config.absolute(),
        config_text=read_text(config, MAX_BYTES) if config else "",
        checkpoint=file.value("checkpoint", _inside),
        data_items=file.value("data_items", _inside),
        inputs=_texts(entries.get("inputs")),
        results=results,
        metric_name=name,
        goal=goal,
        speed_knobs=_texts(entries.get("speed_knobs")),
        is_container=_starts_container(arguments, evaluate)
        if is_container is None
        else is_container,
        hook=file.value("hook", lambda text: parse_switch(text, "hook")) is not False,
    )
    if "goal" not in entries and goal != "none":
        _refuse_unsaid_goal(file, command)
    return command


def command_entries(command: Command) -> dict[str, Any]:
    """A command as a file holds it, without its secrets."""
    command = without_secrets(command)
    entries = {
        "command": list(command.arguments),
        "folder": str(command.folder),
        **command.model_dump(
            mode="json",
            exclude={"folder", "arguments", "config_text", "metric_name", "goal", "is_container"},
            exclude_defaults=True,
        ),
        "container": command.is_container,
        "metric": "none" if command.goal == "none" else command.metric_name,
    }
    return entries | ({} if command.goal == "none" else {"goal": command.goal})


def _arguments(node: YamlNode | None) -> tuple[str, ...]:
    if node is None or not isinstance(node.value, str):
        return _texts(node)
    try:
        words = shlex.split(node.value.replace("\\\n", " "))
    except ValueError as error:
        raise node.error(f"cannot split this into arguments: {str(error).lower()}.") from None
    if "\\" in node.value.split() or " " in (word[:1] for word in words):
        raise node.error("leave out the \\ at the line ends; YAML joins the lines itself.")
    if stray := [it for it in node.value.split() if it in words and _OF_A_SHELL.fullmatch(it)]:
        raise node.error(
            f"{stray[0]!r} needs a shell, and none is used. Put such a line in a script, or use "
            "`setup`, `evaluate`, `env` and `folder`."
        )
    return tuple(words)


def _texts(node: YamlNode | None) -> tuple[str, ...]:
    if node is None or node.value is None:
        return ()
    return tuple(map(_text, node.items()))


def _text(node: YamlNode) -> str:
    """To YAML, an unquoted {lr} is a mapping with one empty key."""
    if isinstance(node.value, dict) and [it.value for it in node.value.values()] == [None]:
        return f"{{{next(iter(node.value))}}}"
    if not isinstance(node.value, str):
        raise node.error('put this in "quotes".')
    if "\0" in node.value:
        raise node.error("remove the null character.")
    return node.value if node.exact is None else node.exact


def _environment(node: YamlNode) -> dict[str, str]:
    for name, value in node.mapping().items():
        if not name or "=" in name:
            raise value.error(f"{name!r} cannot name a variable. Write NAME: value.")
        if name == "CUDA_VISIBLE_DEVICES":
            raise value.error("sweeper sets this for each trial. Set it for `sweeper` itself.")
    return {name: _text(value) for name, value in node.mapping().items()}


def _metric(file: SweepFile) -> tuple[str, Goal]:
    name, goal = file.value("metric", str) or "metric", file.value("goal", parse_goal)
    if name.lower() == "none":
        if goal:
            raise file.entries["goal"].error("there is no metric, so leave out `goal`.")
        return "metric", "none"
    return name, goal or "maximize"


def _refuse_unsaid_goal(file: SweepFile, command: Command) -> None:
    if doubtful := next(filter(OF_A_LOSS.search, command.metric_labels), None):
        raise file.entries.get(
            "metric", file.entries.get("results", file.entries["command"])
        ).error(f"is less {doubtful} better? Add `goal: minimize` if so, or else `goal: maximize`.")


def _results(node: YamlNode, goal: Goal) -> ResultSource:
    known = ("patterns", "file", "keys", "first_epoch", "percent", "best_epoch")
    file = SweepFile(Path(), entries := node.mapping("key", known))
    listed = entries["patterns"].items() if "patterns" in entries else []
    keys = entries.get("keys", YamlNode(None, "")).mapping("field", FIELDS)
    if keys and "file" not in entries:
        raise entries["keys"].error("`keys` are the columns of a `file`, and none is named.")
    results = ResultSource(
        patterns=tuple(map(parse_pattern, listed)),
        file=file.value("file", lambda text: text.removeprefix("{trial_dir}/")),
        keys={field: _texts(it) for field, it in keys.items()},
        first_epoch=file.value("first_epoch", lambda it: parse_integer(it, "first_epoch", 0, 1)),
        percent=bool(file.value("percent", lambda text: parse_switch(text, "percent"))),
        best_epoch=bool(file.value("best_epoch", lambda text: parse_switch(text, "best_epoch"))),
    )
    if results.file:
        entries["file"].parse(lambda _: _inside(str(results.file)))
    if goal == "none" and any("metric" in names for names in (*results.groups, results.keys)):
        raise node.error("a metric is read here, but the file says `metric: none`.")
    return results


def parse_pattern(node: YamlNode) -> str:
    """A regular expression whose named groups are all fields that we read."""
    text = re.sub(r"\(\?<(?=[A-Za-z_])", "(?P<", _text(node))  # as other languages write a group
    try:
        groups = re.compile(text).groupindex
    except (re.error, RecursionError, OverflowError) as error:
        raise node.error(f"this is not a regular expression: {error}.") from None
    if not groups:
        raise node.error(r"name what the pattern finds, as in 'acc (?P<metric>[\d.]+)'.")
    for name in groups:
        if name not in FIELDS:
            raise node.error(
                f"unknown group {name!r}. What is searched by is always `metric`; the others are "
                f"{', '.join(it for it in FIELDS if it != 'metric')}."
            )
    return text


def _inside(text: str) -> str:
    if not text or Path(text).is_absolute() or ".." in Path(text).parts:
        raise BadInputError(
            f"{text!r} must be a path within the folder, since trials run side by side. "
            "Pass {trial_dir} to the command as the place for its output."
        )
    return text


def _starts_container(*steps: tuple[str, ...]) -> bool:
    return any(_ENGINE.search(line) or "{cid_file}" in line for line in map(" ".join, steps))
