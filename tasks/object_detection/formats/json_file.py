"""JSON that labelling tools wrote."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text

MAX_BYTES = 2 * 2**30


def read_json(path: Path, trim: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(read_text(path, MAX_BYTES) or "{}", object_hook=trim)
    except json.JSONDecodeError as error:
        raise BadInputError(
            f"{path.name}, line {error.lineno}: this is not valid JSON: {error.msg}."
        ) from None
    except (RecursionError, ValueError):
        raise BadInputError(
            f"{path.name} is nested too deeply, or holds a number too long."
        ) from None


def records(content: Any, key: str, path: Path) -> list[dict[str, Any]]:
    found = (content.get(key) or []) if isinstance(content, dict) else None
    if not isinstance(found, list) or not all(isinstance(it, dict) for it in found):
        raise BadInputError(f"{path.name}: `{key}` must be a list of objects.")
    return found
