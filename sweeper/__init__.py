"""Find how accurate a vision training job can be at each speed, within a time budget.

Names are imported when first used, so that `import sweeper` needs only the standard library.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "BadInputError",
    "DatasetTask",
    "Knob",
    "Padded",
    "Results",
    "SweeperError",
    "TrialResult",
    "load",
    "run",
]

# No name here may be that of a subpackage, which importing it would put in the name's place.
_HOMES = {
    "BadInputError": "base.errors",
    "DatasetTask": "training.custom.dataset_task",
    "Knob": "config.knobs",
    "Padded": "training.task",
    "Results": "api.results",
    "SweeperError": "base.errors",
    "TrialResult": "api.results",
    "load": "api.results",
    "run": "api.running",
}

if TYPE_CHECKING:
    from sweeper.api.results import Results, TrialResult, load
    from sweeper.api.running import run
    from sweeper.base.errors import BadInputError, SweeperError
    from sweeper.config.knobs import Knob
    from sweeper.training.custom.dataset_task import DatasetTask
    from sweeper.training.task import Padded
else:  # hidden from type checkers, which would otherwise accept any name

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_HOMES})
