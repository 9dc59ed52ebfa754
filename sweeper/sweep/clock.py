"""The budget, as a promise about the whole command's wall-clock time."""

import time
from dataclasses import dataclass

_WRAP_UP_S = 7.0  # ending Ray, drawing the plots and the last of the MLflow copy
_WRAP_UP_SHARE = 0.005


@dataclass(frozen=True)
class BudgetClock:
    """How much of a sweep's budget is spent, and how much is left."""

    budget_s: float
    started_at: float  # on time.monotonic()
    spent_before_s: float = 0.0  # by earlier runs of the same sweep

    @property
    def elapsed_s(self) -> float:
        return self.spent_before_s + time.monotonic() - self.started_at

    @property
    def left_s(self) -> float:
        return self.budget_s - self.elapsed_s

    @property
    def left_for_work_s(self) -> float:
        return self.left_s - max(_WRAP_UP_S, _WRAP_UP_SHARE * self.budget_s)
