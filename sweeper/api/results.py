"""A sweep's results, for Python. They are what `sweeper show --json` prints."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeper.core.knobs import KnobValue

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class TrialResult:
    number: int
    status: str
    knobs: Mapping[str, KnobValue]
    metric: float | None
    epoch_time_s: float | None
    epoch_time_estimated: bool
    epochs: int  # trained so far
    peak_ram_bytes: int | None
    cause: str | None  # of its failure, or of its being stopped
    facts: Mapping[str, Any] = field(repr=False)  # every key that its JSON has


@dataclass(frozen=True)
class Results:
    """As they stood when they were loaded."""

    folder: Path
    state: str
    metric_name: str
    goal: str  # "maximize", "minimize", or "none" for a sweep that only times
    pick: TrialResult | None  # None until a trial is complete
    baseline: TrialResult | None = field(repr=False)
    front: tuple[TrialResult, ...] = field(repr=False)  # fastest first
    trials: tuple[TrialResult, ...] = field(repr=False)

    def dataframe(self) -> "pandas.DataFrame":
        """A row a trial, by number. A knob that is named like a figure gets `knob_` in front."""
        import pandas

        front, rows = {it.number for it in self.front}, []
        for trial in self.trials:
            row = {key: it for key, it in trial.facts.items() if not isinstance(it, list | dict)}
            row |= {
                "on_front": trial.number in front,
                "is_pick": trial is self.pick,
                "is_baseline": trial is self.baseline,
            }
            for prefix, named in (
                ("knob_", trial.knobs),
                ("metric_", trial.facts["other_metrics"]),
            ):
                row |= {prefix + key if key in row else key: it for key, it in named.items()}
            rows.append(row)
        return pandas.DataFrame(rows, columns=None if rows else ["number"]).set_index("number")


def load(sweep: str | os.PathLike[str] | None = None) -> Results:
    """The sweep in this folder, even one that is running. By default the newest in results/."""
    from sweeper.report.document import sweep_document
    from sweeper.sweep.results import open_sweep

    found = open_sweep(None if sweep is None else Path(sweep).expanduser())
    document = sweep_document(found.folder, found.state)
    trials = {facts["number"]: _trial(facts) for facts in document["trials"]}
    return Results(
        folder=found.folder.path.resolve(),
        state=document["state"],
        metric_name=document["metric_name"],
        goal=document["goal"],
        pick=trials.get(document["recommended"]),
        baseline=trials.get(document["baseline"]),
        front=tuple(trials[number] for number in document["front"]),
        trials=tuple(trials.values()),
    )


def _trial(facts: dict[str, Any]) -> TrialResult:
    names = TrialResult.__dataclass_fields__.keys() - {"facts"}
    return TrialResult(**{name: facts[name] for name in names}, facts=facts)
