"""Finds the settings of a command as it is typed, and writes the command with other values."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sweeper.config.placeholders import as_text
from sweeper.script.programs.declared import Source, read_source
from sweeper.script.programs.table import CommandFormat, Program, known_programs

# What a setting is for, by the last part of its name, so that Hydra's `data.batch_size` counts.
ROLES = {
    "batch_size": r"(per_(device|gpu)_)?(train_)?batch_?size(_train|_per_(gpu|device))?|batch|bs",
    "lr": r"lr0?|(base_|init_)?(lr|learning_rate)|lr_base",
    "workers": r"(dataloader_)?(num_?|n_)?workers",
    "image_size": r"(train_)?((img|image|im)_?(size|sz)|crop_size)|img|input_size|resolution",
    "amp": r"(use_|no_)?amp|bf16|fp16|precision",
    "epochs": r"(max_|num_|n_?|num_train_|total_)?epochs|(max_|num_|n_?)epoch|epoch",
    "seed": r"(random_|manual_?)?seed|seed_everything",
}
_VALUES = {
    "lr": r"(?=[\d.]*[1-9])(\d{1,9}\.?\d*|\.\d+)([eE][-+]?\d{1,2})?",
    "workers": r"\d{1,4}",
    "amp": r"(?i)true|false|32(-true)?|(bf)?16(-mixed)?",
    "epochs": r"([1-9]\d{0,4}(\.0)?)?",
    "seed": r"\d{0,9}",
}
_COUNT = r"[1-9]\d{0,8}"
_OF_ANOTHER = re.compile(r"(?<![a-z])(val|valid|validation|test|eval|teacher|sched\w*)(?![a-z])")
_ONLY_IF_TYPED = re.compile(r"epoch|img|input_size|resolution|lr_base|bf16")  # may mean more
_SHORT = {"-b": "batch_size", "-j": "workers"}
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_ASSIGNMENT = re.compile(r"([-+]*[A-Za-z_][\w.@/-]*)=(.*)", re.DOTALL)
_CONFIG_OPTION = re.compile(r"c|(.*_)?(cfg|conf|config|hyp|recipe|exp_file)(_file|_path)?")
_CONFIG_FILES = ".yaml", ".yml", ".json", ".toml", ".py"
_RUNS_MODULES = re.compile(r"python[\d.]*|\{python\}|torchrun|accelerate|uv|deepspeed")
_LAUNCHERS = re.compile(r"torch\.distributed\.(run|launch)|accelerate\.commands\.launch")


@dataclass(frozen=True)
class Setting:
    """One setting of a program, whether the command names it or not."""

    name: str  # in lower case with underscores, and with its dots
    value: str  # empty if it has none; "true" or "false" for a switch; a list's has spaces
    option: str  # as in `--lr` or `optim.lr`
    places: tuple[tuple[int, str], ...] = ()  # each word that holds it, and the text before it
    is_switch: bool = False  # a flag without a value

    @property
    def leaf(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class TypedCommand:
    """A command, with the settings that it names and those that may safely be added to it."""

    words: tuple[str, ...]
    start: int  # the word that names the program; launchers come before it
    source: Source
    program: Program | None  # whose command line it has
    settings: dict[str, Setting]
    has_config: bool  # a file may set what the command does not name

    @property
    def format(self) -> CommandFormat:
        return self.program.command if self.program else CommandFormat()

    def find(self, role: str) -> Setting | None:
        """The one setting that has a role of `ROLES`, an effect, and a value that can be varied."""
        found = [it for it in self.settings.values() if _has_role(it, role) and self.has_effect(it)]
        if typed := [setting for setting in found if setting.places]:
            found = typed[:1]
        found = [it for it in found if re.fullmatch(_VALUES.get(role, _COUNT), it.value, re.ASCII)]
        if len(found) > 1:
            found = [setting for setting in found if "train" in setting.name]
        return found[0] if len(found) == 1 else None

    def has_effect(self, setting: Setting) -> bool:
        return not self.matches(self.format.ignored.get(setting.name, {}))

    def matches(self, patterns: Mapping[str, re.Pattern[str]]) -> bool:
        """Whether any of these settings has a value that its pattern matches."""
        values = {name: setting.value for name, setting in self.settings.items()}
        return any(it.fullmatch(values.get(name, "")) for name, it in patterns.items())

    def config_files(self) -> list[str]:
        return _config_files(self.settings)

    def amp_values(self) -> tuple[str, str] | None:
        """The values of the `amp` setting that turn mixed precision off, and on."""
        if (setting := self.find("amp")) is None:
            return None
        if setting.leaf == "precision":
            is_on = "16" in setting.value
            return ("32", setting.value) if is_on else (setting.value, "16-mixed")
        pair = ("False", "True") if setting.value.istitle() else ("false", "true")
        return (pair[1], pair[0]) if setting.leaf.startswith("no_") else pair

    def with_values(self, values: Mapping[str, str | None]) -> list[str]:
        """The command with these settings, by name, changed or added. None takes one out.

        A switch takes "true", "false", or else a whole word to stand in its place.
        """
        words: list[list[str]] = [[word] for word in self.words]
        flags, assignments = list[str](), list[str]()
        for name, value in values.items():
            setting = self.settings.get(normal_name(name)) or _untyped(name, "", self.format)
            if setting.is_switch and value is not None:
                value = {"true": setting.option, "false": None}.get(value, value)
            if setting.places:
                _put(words, setting, value)
            elif value is not None and (setting.is_switch or " " in setting.value):
                flags += [value] if setting.is_switch else [setting.option, *value.split()]
            elif value is not None:
                added = flags if setting.option.startswith("-") else assignments
                added.append(f"{setting.option}={value}")
        # Flags go first where the script takes all that follows a plain word for something else.
        words[self.start if "REMAINDER" in self.source.text else -1] += flags
        if (opener := self.format.assignments_follow) in self.words:
            words[self.words.index(opener)] += assignments
        else:
            words[-1] += [opener, *assignments] if opener and assignments else assignments
        return [word for group in words for word in group]

    def knowing(self, saved: Mapping[str, Any], but: Collection[str] = ()) -> "TypedCommand":
        """With the settings that a run of it has saved, where the command does not name them.

        The run had other values than its own for those in `but`.
        """
        settings = dict(self.settings)
        for name, value in _flattened(saved):
            value = self.format.defaults.get(name) if value is None else value
            known = settings.get(normal_name(name))
            if known is None:
                known = _untyped(name, "", self.format)
                if declared := self.source.option(f"--{name.replace('_', '-')}"):
                    known = replace(known, option=declared.flags[-1], is_switch=declared.is_switch)
                elif known.option.startswith("-") and self.source.options:
                    continue
            if not (known.places or known.name in but) and (value is not None or not known.value):
                settings[known.name] = replace(known, value=_text(value, known.option))
        return replace(self, settings=settings)


def read_command(words: Sequence[str], folder: Path) -> TypedCommand:
    """Understands a command that is to run in `folder`. Its script is read, and nothing is run."""
    start, script = _program(words, folder)
    source = read_source(script, folder)
    program = next((it for it in known_programs().values() if _is(it, words[start], source)), None)
    style = program.command if program else CommandFormat()
    settings: dict[str, Setting] = {}
    for setting in _typed(words, start, source):
        if (earlier := settings.get(setting.name)) and earlier.value == setting.value:
            setting = replace(setting, places=earlier.places + setting.places)
        settings[setting.name] = setting
    defaults = {setting.name: setting for setting in _defaults(source, style)}
    has_config = style.always_has_config or _has_config(words, start, defaults | settings)
    if not has_config and (program or source.has_sure_defaults):
        settings = defaults | settings
    elif style.always_has_config:  # whose flags are no part of its config
        settings = {name: it for name, it in defaults.items() if it.is_switch} | settings
    return TypedCommand(tuple(words), start, source, program, settings, has_config)


def normal_name(option: str) -> str:
    """`--batch-size`, `batchSize` and `+batch_size` are all `batch_size`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", option.lstrip("-+")).lower()


def _program(words: Sequence[str], folder: Path) -> tuple[int, Path]:
    executables = {it for program in known_programs().values() for it in program.command.names}
    takes_module = False
    for at, word in enumerate(words):
        if takes_module and words[at - 1] in ("-m", "--module") and not _LAUNCHERS.fullmatch(word):
            module = folder / word.replace(".", "/")
            return at, module / "__main__.py" if module.is_dir() else Path(f"{module}.py")
        if (word.endswith((".py", ".sh")) and "=" not in word) or Path(word).name in executables:
            return at, folder / word
        takes_module |= bool(_RUNS_MODULES.fullmatch(Path(word).name))
    return 0, folder / words[0]


def _is(program: Program, word: str, source: Source) -> bool:
    patterns = program.command.source
    is_its_script = bool(patterns) and all(it.search(source.text) for it in patterns)
    return is_its_script or Path(word).name in program.command.names


def _typed(words: Sequence[str], start: int, source: Source) -> Iterator[Setting]:
    for at, word in enumerate(words[start + 1 :], start + 1):
        joined = _ASSIGNMENT.fullmatch(word)
        if not joined and not source.option(word):
            joined = re.fullmatch(r"(-[A-Za-z])([\d.].*)", word)  # -j4
        option = joined[1] if joined else word
        is_yacs = re.fullmatch(r"[A-Z_]+(\.[A-Z_]+)+", word)  # SOLVER.BASE_LR 0.01
        if not (joined or is_yacs or re.match(r"--?[A-Za-z]", word)):
            continue
        declared = source.option(option)
        name = _name_of(declared.flags) if declared else _SHORT.get(option, normal_name(option))
        following = words[at + 1] if at + 1 < len(words) else "--"
        has_value = _NUMBER.fullmatch(following) or not following.startswith("-")
        if joined:
            yield Setting(name, joined[2], option, ((at, word[: joined.start(2)]),))
        elif (declared and declared.is_switch) or not has_value or _ASSIGNMENT.fullmatch(following):
            yield Setting(name, "true", option, ((at, ""),), is_switch=True)
        else:
            places = [at + 1]
            while (not declared or declared.takes_several) and _are_numbers(words, places[-1]):
                places.append(places[-1] + 1)
            if len(places) == 3 and "size" in name and words[at + 1] in ("1", "3"):
                del places[0]  # the channels
            values = [words[place] for place in places]
            value = values[0] if len(set(values)) == 1 else " ".join(values)
            yield Setting(name, value, option, tuple((place, "") for place in places))


def _are_numbers(words: Sequence[str], at: int) -> bool:
    return at + 1 < len(words) and all(map(_NUMBER.fullmatch, words[at : at + 2]))


def _name_of(flags: Sequence[str]) -> str:
    return normal_name(max(flags, key=len))


def _defaults(source: Source, style: CommandFormat) -> Iterator[Setting]:
    for name, value in style.defaults.items():
        yield _untyped(name, value, style)
    for option in source.options:
        flag = max(option.flags, key=len)
        if option.is_switch and option.default and not flag.startswith("--no"):
            continue  # on already, so the flag would change nothing
        value = "false" if option.is_switch else _text(option.default, flag)
        yield Setting(_name_of(option.flags), value, flag, is_switch=option.is_switch)


def _untyped(name: str, value: str, style: CommandFormat) -> Setting:
    return Setting(normal_name(name), value, name if name[0] == "-" else style.prefix + name)


def _config_files(settings: Mapping[str, Setting]) -> list[str]:
    return [it.value for it in settings.values() if it.value and _CONFIG_OPTION.fullmatch(it.leaf)]


def _has_config(words: Sequence[str], start: int, settings: Mapping[str, Setting]) -> bool:
    if _config_files(settings):
        return True
    values = {at for setting in settings.values() for at, _ in setting.places}
    plain = (word for at, word in enumerate(words) if at > start and at not in values)
    return any(word.endswith(_CONFIG_FILES) or word.startswith("@") for word in plain)


def _has_role(setting: Setting, role: str) -> bool:
    if _OF_ANOTHER.search(setting.name) or not re.fullmatch(ROLES[role], setting.leaf):
        return False
    return bool(setting.places) or not _ONLY_IF_TYPED.fullmatch(setting.leaf)


def _put(words: list[list[str]], setting: Setting, value: str | None) -> None:
    parts = value.split() if value and " " in setting.value and setting.places[1:] else []
    for index, (at, prefix) in enumerate(setting.places):
        words[at] = [] if value is None else [prefix + (parts[index] if parts else value)]
        if value is None and not prefix and words[at - 1] == [setting.option]:
            words[at - 1] = []


def _flattened(tree: Mapping[Any, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from _flattened(value, f"{above}{key}.")
        elif key != "":
            yield f"{above}{key}", value


def _text(value: Any, option: str) -> str:
    if isinstance(value, list):
        items = [_text(item, option) for item in value]
        return " ".join(items) if option.startswith("-") else f"[{','.join(items)}]"
    return "" if value is None else as_text(value)
