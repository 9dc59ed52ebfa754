"""A user's task file and the modules beside it, packed for another machine."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.units import format_bytes

_MOST_BYTES = 32 * 2**20
_MOST_SETTINGS_BYTES = 2**20
_SETTINGS = (".yaml", ".yml", ".json", ".toml", ".txt")


@dataclass(frozen=True)
class TaskFiles:
    """The contents of a task's files, by their paths from its folder."""

    reference: str  # from their folder
    contents: dict[Path, bytes]

    def unpack(self, folder: Path) -> str:
        """Write the files, and return the task's reference on this machine."""
        for name, content in self.contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return f"{folder}/{self.reference}"


def pack_task(reference: str) -> TaskFiles | None:
    """Pack a loaded task's files. None for an installed task, which every node has."""
    file, _, class_name = reference.rpartition(":")
    if not file.endswith(".py"):
        return None
    folder = Path(file).parent
    paths = {*_sources(folder), *_imported_from(folder)}
    if (size := sum(path.stat().st_size for path in paths)) > _MOST_BYTES:
        raise BadInputError(
            f"the code and settings beside {file} take {format_bytes(size)}, too much to send to "
            "each node. Give the task a folder of its own, or install it as a package."
        )
    contents = {path.relative_to(folder): path.read_bytes() for path in paths}
    return TaskFiles(f"{Path(file).name}:{class_name}", contents)


def _sources(folder: Path) -> Iterator[Path]:
    """With the packages in it, which the task may import only when it trains."""
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir() and not path.is_symlink() and (path / "__init__.py").exists():
            yield from _sources(path)
        elif path.is_file() and (
            path.suffix == ".py"
            or (path.suffix in _SETTINGS and path.stat().st_size <= _MOST_SETTINGS_BYTES)
        ):
            yield path


def _imported_from(folder: Path) -> Iterator[Path]:
    """Also from folders without an `__init__.py`, but not from an environment that lies there."""
    for name, module in list(sys.modules.items()):
        path = folder.joinpath(*name.split(".")).with_suffix(".py")
        if getattr(module, "__dict__", {}).get("__file__") == str(path):
            yield from _sources(path.parent)
