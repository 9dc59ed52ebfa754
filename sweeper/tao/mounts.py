"""`~/.tao_mounts.json`: which of this machine's folders TAO's container sees, and where."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text

MOUNTS_FILE = "~/.tao_mounts.json"
_MAX_BYTES = 2**20


@dataclass(frozen=True)
class Mounts:
    """Translates paths between this machine and TAO's container."""

    pairs: tuple[tuple[Path, Path], ...] = ()  # on the host, and in the container
    user: str | None = None

    def on_host(self, written: str) -> Path:
        """Where a container's path is here. One without a mount stays, as inside a container."""
        path = Path(written)
        return (_moved(path, [it[::-1] for it in self.pairs]) or path).absolute()

    def covers(self, written: str) -> bool:
        return any(Path(written).is_relative_to(inner) for _, inner in self.pairs)

    def in_container(self, path: Path) -> Path | None:
        """Where the container sees this path; None if no mount covers it."""
        return _moved(path.resolve(), [(host.resolve(), inner) for host, inner in self.pairs])


def read_mounts() -> Mounts:
    """The user's mounts; none if there is no such file."""
    path = Path(MOUNTS_FILE).expanduser()
    if not path.exists():
        return Mounts()
    try:
        content = json.loads(read_text(path, _MAX_BYTES))
        pairs = tuple(
            (Path(os.path.expandvars(mount["source"])).expanduser(), Path(mount["destination"]))
            for mount in content.get("Mounts", ())
        )
        user = content.get("DockerOptions", {}).get("user")
    except json.JSONDecodeError as error:
        raise BadInputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except (AttributeError, KeyError, TypeError, RuntimeError):
        raise BadInputError(
            f'{path} must be {{"Mounts": [{{"source": "/here", "destination": "/there"}}]}}.'
        ) from None
    return Mounts(pairs, str(user) if user else None)


def _moved(path: Path, pairs: list[tuple[Path, Path]]) -> Path | None:
    """Maps a path through the innermost mount that covers it, which hides the others."""
    covering = [it for it in pairs if path.is_relative_to(it[0])]
    if not covering:
        return None
    here, there = max(covering, key=lambda it: len(it[0].parts))
    return there / path.relative_to(here)
