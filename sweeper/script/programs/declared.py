"""Reads the options that a script declares to argparse or click, without running it."""

import ast
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_LARGEST_BYTES, _MOST_IMPORTS = 2**20, 30
_SWITCHES = ("store_true", "store_false", "BooleanOptionalAction")


@dataclass(frozen=True)
class Option:
    """A declared option."""

    flags: tuple[str, ...]
    default: Any  # None also where it is computed
    is_switch: bool
    takes_several: bool


@dataclass(frozen=True)
class Source:
    """What a script's text says of its command line."""

    text: str = ""
    options: tuple[Option, ...] = ()
    may_seed: bool = True  # it or one of its own imports speaks of a seed

    @property
    def has_sure_defaults(self) -> bool:
        """Whether each option can be added to the command, and its default is what is used."""
        return not any(it in self.text for it in ("set_defaults(", "add_subparsers(", ".group("))

    def option(self, flag: str) -> Option | None:
        """The option that `flag` names, be it abbreviated."""
        exact = [it for it in self.options if flag in it.flags]
        longer = [it for it in self.options if any(name.startswith(flag) for name in it.flags)]
        return next(iter(exact or (longer if len(longer) == 1 and flag[:2] == "--" else ())), None)


def read_source(script: Path, folder: Path) -> Source:
    """A script that declares no options is read with the first of its own imports that does."""
    text, tree = _parsed(script)
    paths = list(dict.fromkeys(_imported(tree, (script.parent, folder))))
    imports = [_parsed(path) for path in paths[:_MOST_IMPORTS]]
    texts = " ".join([text, *(other_text for other_text, _ in imports)])
    may_seed = not text or "seed" in texts.lower() or "TrainingArguments" in texts
    if options := tuple(_options(tree)):
        return Source(text, options, may_seed)
    for other_text, other in imports:
        # A module with a parser for its own `main` says nothing of this script.
        if "__main__" not in other_text and (options := tuple(_options(other))):
            return Source(text + other_text, options, may_seed)
    return Source(text, (), may_seed)


def _parsed(path: Path) -> tuple[str, ast.AST]:
    with suppress(OSError, SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if path.is_file() and path.stat().st_size <= _LARGEST_BYTES:
            raw = path.read_bytes()
            return raw.decode(errors="replace"), ast.parse(raw)
    return "", ast.Module([], [])


def _options(tree: ast.AST) -> Iterator[Option]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in (
            "add_argument",
            "option",
        ):
            names = map(literal, node.args)
            flags = tuple(it for it in names if isinstance(it, str) and it.startswith("-"))
            given = {keyword.arg: keyword.value for keyword in node.keywords}
            action = ast.unparse(given["action"]) if "action" in given else ""
            is_switch = "is_flag" in given or any(kind in action for kind in _SWITCHES)
            if flags:
                yield Option(flags, literal(given.get("default")), is_switch, "nargs" in given)


def _imported(tree: ast.AST, roots: tuple[Path, ...]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None) or ""
            for module in (package, *(f"{package}.{alias.name}" for alias in node.names)):
                paths = (root / f"{module.strip('.').replace('.', '/')}.py" for root in roots)
                yield from filter(Path.is_file, paths)


def literal(node: ast.expr | None) -> Any:
    """The value of an expression of literals and `dict(...)`; None for any other part."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict":
        return {keyword.arg: literal(keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.List | ast.Tuple):
        return [literal(item) for item in node.elts]
    with suppress(ValueError, TypeError):
        return ast.literal_eval(node) if node else None
    return None
