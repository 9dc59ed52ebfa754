"""What a user can say about how a data set is read, where its files leave that open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.yaml_tree import YamlNode, parse_yaml

OptionValue = str | list[str] | dict[str, str]
OptionValues = dict[str, OptionValue]


@dataclass(frozen=True)
class DataOption:
    """A choice in reading the data, which a task offers as `--data-option NAME=VALUE`."""

    name: str
    help: str
    kind: Literal["text", "list", "mapping"] = "text"
    choices: tuple[str, ...] = ()  # the only texts allowed; empty allows any

    @property
    def description(self) -> str:
        return f"{self.help}: {', '.join(self.choices)}" if self.choices else self.help

    def parse(self, node: YamlNode) -> OptionValue:
        if self.kind == "mapping":
            if not isinstance(node.value, dict):
                raise node.error(f"write {self.name} as {{from: to, other: to}}.")
            return {key: it.parse(str) for key, it in node.value.items()}
        if self.kind == "list":
            return [item.parse(str) for item in node.items()]
        return node.parse(self._chosen)

    def _chosen(self, text: str) -> str:
        if self.choices and text.lower() not in self.choices:
            raise unknown_name(self.name, text, self.choices)
        return text.lower() if self.choices else text


class DataOptions:
    """The values that were given, each as the kind that its option declares."""

    def __init__(self, values: Mapping[str, OptionValue] | None = None) -> None:
        self._values = values or {}

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def text(self, name: str) -> str | None:
        value = self._values.get(name)
        assert value is None or isinstance(value, str)
        return value

    def names(self, name: str) -> list[str]:
        value = self._values.get(name, [])
        assert isinstance(value, list)
        return value

    def mapping(self, name: str) -> dict[str, str]:
        value = self._values.get(name, {})
        assert isinstance(value, dict)
        return value


def parse_options(node: YamlNode, known: Sequence[DataOption]) -> OptionValues:
    """The `data_options` of a file, each checked against what the task offers."""
    if node.value and not known:
        raise node.error("this task has no data options.")
    by_name = {option.name: option for option in known}
    entries = node.mapping("data option", by_name)
    return {name: by_name[name].parse(value) for name, value in entries.items()}


def parse_given_options(assignments: Sequence[str], known: Sequence[DataOption]) -> OptionValues:
    """Repeated `--data-option NAME=VALUE`. A path, a pattern or a colour is not read as YAML."""
    texts = [option.name for option in known if option.kind == "text"]
    entries = {}
    for assignment in assignments:
        where = f"--data-option {assignment}"
        name, equals, value = (part.strip() for part in assignment.partition("="))
        name = name.lower().replace("-", "_")
        if not equals or not name or not value:
            raise BadInputError(f"{where}: write it as NAME=VALUE.")
        if name in entries:
            raise BadInputError(f"{where}: {name} is given twice. Give it once; a list is a,b.")
        if name in texts:
            entries[name] = YamlNode(value, where)
        elif value.startswith("[") and "#" not in value:
            entries[name] = parse_yaml(value, where)
        else:
            parts = [YamlNode(it.strip(" '\""), where) for it in value.strip("[]").split(",")]
            entries[name] = _as_pairs(value, where) or YamlNode(parts, where)
    return parse_options(YamlNode(entries, "--data-option"), known)


def _as_pairs(text: str, where: str) -> YamlNode | None:
    """`a:b,c:d`, with or without braces."""
    pairs = [[it.strip(" '\"") for it in pair.split(":")] for pair in text.strip("{}").split(",")]
    if any(len(pair) != 2 for pair in pairs):
        return None
    return YamlNode({key: YamlNode(value, where) for key, value in pairs}, where)
