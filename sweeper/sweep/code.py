"""The user's code that a sweep runs, to tell whether it was edited before a `resume`."""

import ast
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from sweeper.config.spec import SweepSpec

_NAMED_SUFFIXES = (".py", ".sh", ".yaml", ".yml", ".toml")
_SETTINGS_SUFFIXES = (".json", ".ini", ".cfg", ".gin")  # or these may be results
_CONFIG_OPTION = re.compile(r"conf|cfg|^-c$|gin|params", re.IGNORECASE)
_MOST_FILES = 500


def code_digests(spec: SweepSpec) -> dict[str, str]:
    """A digest of each file that the task or command names, and of the project's modules that they
    import. Python's comments and layout do not count."""
    if command := spec.command:
        folder = command.folder
        waiting = list(
            _named_files((*command.setup, *command.arguments, *command.evaluate), folder)
        )
    elif (file := spec.task.rpartition(":")[0]).endswith(".py"):
        folder, waiting = Path(file).parent, [Path(file)]
    else:
        return {}
    digests: dict[str, str] = {}
    for path in waiting:
        if str(path) in digests or len(digests) == _MOST_FILES:
            continue
        try:
            content = path.read_bytes()
            if path.suffix == ".py":
                tree = ast.parse(content)
                content = ast.unparse(tree).encode()
                waiting += _imported_files(tree, path, folder)
        except OSError:
            continue
        except (SyntaxError, ValueError):
            pass  # for another Python than ours, so its bytes count
        digests[str(path)] = hashlib.sha256(content).hexdigest()[:16]
    return digests


def _named_files(arguments: tuple[str, ...], folder: Path) -> Iterator[Path]:
    for before, argument in zip(("", *arguments), arguments, strict=False):
        option, _, value = argument.rpartition("=")
        is_config = value.endswith(_SETTINGS_SUFFIXES) and _CONFIG_OPTION.search(option or before)
        if before == "-m":
            yield from _module_files(folder, f"{argument}.__main__")
        elif argument.endswith(_NAMED_SUFFIXES) or is_config:
            yield folder / value


def _imported_files(tree: ast.AST, file: Path, folder: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        roots, package = {file.parent, folder}, ""
        if isinstance(node, ast.ImportFrom):
            package = f"{node.module}." if node.module else ""
            roots = set(file.parents[node.level - 1 : node.level]) if node.level else roots
        for root in roots:
            for alias in node.names:
                yield from _module_files(root, package + alias.name)


def _module_files(root: Path, module: str) -> Iterator[Path]:
    """The module, and each package that leads to it."""
    for name in filter(None, module.split(".")):
        root = root / name
        yield from filter(Path.is_file, (root.with_name(f"{name}.py"), root / "__init__.py"))
