"""Watches the DataLoaders of a script that knows nothing of sweeper, once it imports torch."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

from . import records


def start() -> None:
    """Waits for torch, if this process was started by sweeper."""
    if records.SETTINGS:
        sys.meta_path.insert(0, _TorchFinder())
        records.write({"kind": "started"})


class _TorchFinder:
    """Finds torch as usual, and attaches the hook as soon as it has been imported."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        # Libraries also look for torch without importing it, so the finder stays until then.
        if spec and hasattr(spec.loader, "exec_module"):
            execute = spec.loader.exec_module

            def execute_and_attach(module: Any) -> None:
                execute(module)
                if module.__name__ == "torch" and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    _attach(module)

            spec.loader.exec_module = execute_and_attach
        return spec


def _attach(torch: Any) -> None:
    try:
        from . import watching

        watching.check(torch)
        if "diagnosis" in records.SETTINGS:
            importlib.import_module(".diagnosis", __name__).attach(torch, records.SETTINGS)
        watching.attach(torch)
    except Exception as error:
        version = getattr(torch, "__version__", "of an unknown version")
        records.step_aside(f"it does not know the DataLoader of torch {version} ({error})")
    else:
        records.write({"kind": "attached"})
