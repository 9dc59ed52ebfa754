"""How a budget is to be spent, and on which part of the data."""

import math
from collections import Counter
from collections.abc import Iterable

from sweeper.base.record import Record


class Portions(Record):
    """A subset, as shares of each class. Held-out items follow those that the search uses."""

    train: float = 1.0
    train_floor: int = 1  # items of a class
    val: float = 1.0
    held_out: float = 0.0


class Fidelity(Record):
    """How thoroughly a run trains: on which part of the data, and for how long."""

    portions: Portions
    train_items: int
    epochs: int


class Plan(Record):
    """The fidelity of a sweep's trials, and the trial that they are compared with."""

    portions: Portions = Portions()
    epochs: int | None = None  # None keeps those that were asked for
    anchor: int = 0  # the baseline, or the smaller trial that stands in for it
    # To train a baseline that has a stand-in: what a resume must add, and a new sweep's budget.
    baseline_budget_s: float | None = None
    anchoring_budget_s: float | None = None
    validates_every_epoch: bool = True
    train_items: int
    val_items: int
    held_out_items: int = 0
    usual_epoch_time_s: float  # on the whole training set
    expected_trials: int
    reserve_s: float  # at most, for confirming
    needed_budget_s: float | None = None  # set if the budget is too short for a sound answer

    def fidelity(self, asked_epochs: int) -> Fidelity:
        epochs = self.epochs or asked_epochs
        return Fidelity(portions=self.portions, train_items=self.train_items, epochs=epochs)


def kept(count: int, share: float, floor: int = 1) -> int:
    """How many of a class's `count` items a share of it holds."""
    return min(count, max(floor, math.ceil(round(count * share, 6))))


def kept_in_all(counts: Iterable[int], share: float, floor: int = 1) -> int:
    """How many items a share holds, of classes with these `counts`."""
    return sum(classes * kept(count, share, floor) for count, classes in Counter(counts).items())
