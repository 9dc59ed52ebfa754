"""A command's knobs. Nothing declares them, so their types come from the values that are given."""

import re
from collections import defaultdict
from collections.abc import Sequence

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.yaml_tree import YamlNode
from sweeper.config.command import Command
from sweeper.config.knobs import Knob, KnobValue, parse_number
from sweeper.config.placeholders import BUILT_IN, NAME, names_in
from sweeper.config.ranks import RANKS, RANKS_KNOB
from sweeper.config.secrets import SECRET_PREFIX
from sweeper.config.space import RANGE_KEYS, Range, parse_domain

_INTEGER = re.compile(r"-?(0|[1-9]\d{0,14})")  # 007 is a name
_DECIMAL = re.compile(r"-?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")


def command_knobs(command: Command, sections: Sequence[YamlNode]) -> tuple[Knob, ...]:
    """The knobs that `sections` give values or domains. A default is from the first that has it."""
    given = defaultdict[str, list[YamlNode]](list)
    for section in sections:
        for name, node in section.mapping().items():
            given[name].append(node)
    for name, (node, *_) in given.items():
        _check_name(command, name, node)
    _refuse_unknown(command, {*given, RANKS_KNOB})
    knobs = [
        _knob(name, nodes, name in command.speed_knobs)
        for name, nodes in given.items()
        if name != RANKS_KNOB
    ]
    return (*knobs, RANKS)


class _ListedNumber(Knob):
    """Each value keeps its own type: a program may take 16 for a count, and 0.7 for a share."""

    def parse(self, text: str) -> KnobValue:
        return int(text) if _INTEGER.fullmatch(text) else parse_number(text, self.name)


def knob_like(name: str, default: KnobValue, speed_only: bool, has_range: bool = False) -> Knob:
    """A command's knob that has the type of `default`."""
    if name == RANKS_KNOB:
        return RANKS
    is_count = speed_only and type(default) is int  # as of workers, of which more take more RAM
    kind = Knob if has_range or isinstance(default, bool | str) else _ListedNumber
    return kind(name, default, "", speed_only=speed_only, cost="grows" if is_count else "varies")


def _check_name(command: Command, name: str, node: YamlNode) -> None:
    if name in ("epochs", "seed"):
        raise node.error(f"{name} is not a knob. Pass --{name}, or put it at the file's top level.")
    if name in BUILT_IN:
        raise node.error(f"sweeper fills in {{{name}}} itself. Give the knob another name.")
    if not re.fullmatch(NAME, name):
        raise node.error(f"{name!r} cannot name a knob. Use letters, digits and _ . - / @.")
    if name != RANKS_KNOB and name not in command.placeholders:
        unfilled = sorted(command.placeholders - set(BUILT_IN))
        raise node.error(
            f"the command never gets {name}, so it would change nothing. Put {{{name}}} in it"
            + (f", or use one of its placeholders: {', '.join(unfilled)}." if unfilled else ".")
        )


def _refuse_unknown(command: Command, knobs: set[str]) -> None:
    known = {*BUILT_IN, *knobs}
    in_cleanup = {name for text in command.cleanup for name in names_in(text)}
    used = command.placeholders | in_cleanup
    if unknown := sorted(name for name in used - known if not name.startswith(SECRET_PREFIX)):
        raise BadInputError(
            f"{unknown_name('placeholder', unknown[0], known)} A knob needs a value under `knobs`; "
            f"plain braces are written {{{{{unknown[0]}}}}}."
        )
    for name in command.speed_knobs:
        if name not in knobs - {RANKS_KNOB}:
            raise BadInputError(f"speed_knobs: {unknown_name('knob', name, knobs - {RANKS_KNOB})}")


def _knob(name: str, nodes: list[YamlNode], speed_only: bool) -> Knob:
    texts = [text for node in nodes for text in _written(node)]
    kind: KnobValue = ""
    if any(item.exact is not None for node in nodes for item in node.items()):
        pass  # in quotes, 1.10 is not 1.1
    elif set(texts) <= {"true", "false"}:  # any other spelling must reach the program as it is
        kind = False
    elif all(_INTEGER.fullmatch(text) for text in texts):
        kind = 0
    elif all(_DECIMAL.fullmatch(text) for text in texts):
        kind = 0.0
    has_range = any(isinstance(node.value, dict) for node in nodes)
    knob = knob_like(name, kind, speed_only, has_range)
    domains = [parse_domain(knob, node) for node in nodes]
    for node, domain in zip(nodes, domains, strict=True):
        if isinstance(domain, Range) and domain.size == 2:
            raise node.error(
                f"this range holds two whole numbers. Write {domain.low}.0 for all between them, "
                f"or list [{domain.low}, {domain.high}]."
            )
    first = domains[0]
    default = first.middle if isinstance(first, Range) else knob.parse(_written(nodes[0])[0])
    return knob_like(name, default, speed_only, has_range)


def _written(node: YamlNode) -> list[str]:
    if isinstance(node.value, dict):
        entries = node.mapping("range key", RANGE_KEYS)
        return [it.parse(str) for key, it in entries.items() if key != "log"] or ["0"]
    return [it.parse(str) for it in node.items()]
