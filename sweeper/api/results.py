"""A sweep's results, for Python. They are what `sweeper show --json` prints."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeper.config.knobs import KnobValue

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class TrialResult:
    """One trial of a sweep: its knobs, and what was measured of it."""

    number: int
    status: str
    knobs: Mapping[str, KnobValue]
    metric: float | None  # as measured
    higher_fidelity_metric: float | None  # of a finalist
    epoch_time_s: float | None
    epoch_time_estimated: bool
    epochs: int  # trained so far
    peak_ram_bytes: int | None
    cause: str | None  # of its failure, or of its being stopped
    facts: Mapping[str, Any] = field(repr=False)  # every key that its JSON has


@dataclass(frozen=True)
class Results:
    """A sweep's pick, front and trials, as they stood when they were loaded."""

    folder: Path
    state: str
    metric_name: str
    goal: str  # "maximize", "minimize", or "none" for a sweep that only times
    pick: TrialResult | None  # None until a trial is complete
    metric: float | None  # the pick's, corrected for its having been chosen
    # The `data_fraction`, `train_items` and `epochs` of the trials, and of the finalists' runs.
    fidelity: Mapping[str, Any]
    higher_fidelity: Mapping[str, Any] | None = field(repr=False)
    baseline: TrialResult | None = field(repr=False)
    anchor: TrialResult | None = field(repr=False)  # the baseline, or its smaller stand-in
    front: tuple[TrialResult, ...] = field(repr=False)  # fastest first
    trials: tuple[TrialResult, ...] = field(repr=False)
    _rows: list[dict[str, Any]] = field(repr=False, compare=False)

    def dataframe(self) -> "pandas.DataFrame":
        """What trials.csv holds: a row a trial, by number."""
        import pandas

        rows = self._rows
        return pandas.DataFrame(rows, columns=None if rows else ["number"]).set_index("number")


def load(sweep: str | os.PathLike[str] | None = None) -> Results:
    """The sweep in this folder, even one that is running. By default the newest in results/."""
    from sweeper.report.outputs.document import sweep_document
    from sweeper.report.trial_table import trial_table
    from sweeper.results.sweep import open_sweep

    found = open_sweep(None if sweep is None else Path(sweep).expanduser())
    document = sweep_document(found.folder, found.state)
    trials: dict[int | None, TrialResult] = {it["number"]: _trial(it) for it in document["trials"]}
    return Results(
        folder=found.folder.path.resolve(),
        state=document["state"],
        metric_name=document["metric_name"],
        goal=document["goal"],
        pick=trials.get(document["recommended"]),
        metric=document["metric"],
        fidelity=document["fidelity"],
        higher_fidelity=document["higher_fidelity"],
        baseline=trials.get(document["baseline"]),
        anchor=trials.get(document["anchor"]),
        front=tuple(trials[number] for number in document["front"]),
        trials=tuple(trials.values()),
        _rows=trial_table(found.state),
    )


def _trial(facts: Mapping[str, Any]) -> TrialResult:
    names = TrialResult.__dataclass_fields__.keys() - {"facts"}
    return TrialResult(**{name: facts[name] for name in names}, facts=facts)
