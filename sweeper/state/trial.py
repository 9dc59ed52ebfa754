"""One configuration and all that is known of it."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Literal, Self, get_args

from sweeper.config.knobs import KnobValues
from sweeper.config.ranks import ranks_of
from sweeper.state.events import Epoch, Failure, JobKind, Origin, Score, Timing, Usage
from sweeper.state.overhead import Overhead

Status = Literal["probed", "running", "paused", "complete", "stopped"] | Failure
FAILURES: tuple[str, ...] = get_args(Failure)
OUT_OF_MEMORY = ("host_oom", "gpu_oom")
BREAKDOWNS = ("crashed", "hung")  # which need not be the knobs' fault
SAME_TIME = 1.05  # closer than this, two epoch times are not told apart
BASELINE = 0  # the baseline that was asked for is always a sweep's first trial


class Quality(IntEnum):
    """How far a measurement of the epoch time can be trusted, from least to most."""

    OTHER_HARDWARE = -1
    PROBE = 0
    ON_A_SUBSET = 1  # which may fit the page cache, and so load faster
    BESIDE_OTHERS = 2
    ALONE_SCALED_UP = 3
    ALONE_WHOLE_PASS = 4


@dataclass(frozen=True)
class Measurement:
    """One measured epoch time of a trial, and how it was taken."""

    epoch_time_s: float
    quality: Quality
    hardware: str = ""  # the kind of slot that it was taken on
    launch: int = 0  # the launch (`run`, `resume` or ablation) that took it
    was_alone: bool = False  # before a later launch made it an estimate

    @property
    def is_alone(self) -> bool:
        return self.quality >= Quality.ALONE_SCALED_UP


@dataclass(frozen=True)
class SpeedProbe:
    """A probe of a trial with other speed knobs than its own."""

    speed: KnobValues
    timing: Timing | None  # None if it failed
    usage: Usage
    measurement: Measurement | None = None


@dataclass(frozen=True)
class Retraining:
    """A run whose score played no part in choosing the trial."""

    seed: int
    epochs: int = 0
    score: Score | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Trial:
    """One configuration: its learning curve, its epoch times and its status."""

    number: int
    knobs: KnobValues  # canonicalised by the task
    drawn: KnobValues  # the point in the space
    status: Status = "paused"
    cause: str = ""
    curve: tuple[Epoch, ...] = ()
    curve_from: int | None = None  # the trial that did the training, if not this one
    measurements: tuple[Measurement, ...] = ()
    last_timing: Timing | None = None
    probe_s: float | None = None  # what its first probe took
    probe_start_s: float | None = None  # the part of that which any job of it takes
    overheads: tuple[Overhead, ...] = ()  # of its finished training jobs
    speed_probes: tuple[SpeedProbe, ...] = ()
    has_chosen_speed: bool = False
    retrainings: tuple[Retraining, ...] = ()
    higher_run: Retraining | None = None  # at the sweep's higher fidelity
    timing_jobs: int = 0  # in the present stage
    cannot_be_timed: bool = False
    was_too_slow: bool = False
    was_retried: bool = False
    # The end of a segment that is not finished. Its checkpoint may be ahead of the record.
    owed_epoch: int | None = None
    was_dropped: bool = False
    usage: Usage = field(default_factory=Usage)
    nodes: tuple[str, ...] = ()  # of a cluster, on which its jobs ran
    sign: float = 1.0  # -1 if the metric is minimised
    found_s: float | None = None  # the budget spent when it completed, unless an ablation made it
    origin: Origin = "race"
    is_baseline: bool = False
    is_kept: bool = False  # its result comes from an earlier sweep
    proposed_at: float = 0.0
    updated_at: float = 0.0

    @property
    def ranks(self) -> int:
        return ranks_of(self.knobs)

    @property
    def has_failed(self) -> bool:
        return self.status in FAILURES

    @property
    def was_too_large(self) -> bool:
        return self.status in OUT_OF_MEMORY or self.was_too_slow

    @property
    def training(self) -> int:
        """The number of the trial that trained these weights. Loader variants share it."""
        return self.number if self.curve_from is None else self.curve_from

    @property
    def search_metric(self) -> float | None:
        """The score after the first run's last epoch; None until then."""
        return self.curve[-1].metric if self.status == "complete" else None

    @property
    def stopped_early_after(self) -> int | None:
        """The epoch of its score, if its program ended there by itself."""
        return next((epoch.number - 1 for epoch in self.curve if not epoch.is_trained), None)

    @property
    def search_groups(self) -> tuple[float, ...]:
        """The first run's scores by group of the search's validation items, if it has any."""
        return self.curve[-1].groups if self.status == "complete" else ()

    @property
    def later_runs(self) -> tuple[Retraining, ...]:
        """The runs on fresh seeds, at either fidelity."""
        return (*self.retrainings, *filter(None, [self.higher_run]))

    @property
    def higher_score(self) -> Score | None:
        return self.higher_run.score if self.higher_run else None

    @cached_property
    def confirmed(self) -> dict[int, Score]:
        """The scores of the confirming runs, by seed."""
        return {run.seed: run.score for run in self.retrainings if run.score}

    @cached_property
    def metric(self) -> float | None:
        """The mean of the confirming runs where there are any, since the first may be noise."""
        if self.status == "complete" and self.confirmed:
            return statistics.fmean(score.metric for score in self.confirmed.values())
        return self.search_metric

    @property
    def other_metrics(self) -> dict[str, float]:
        """The task's other metrics, from the same runs as `metric`."""
        if self.status != "complete":
            return {}
        return mean_metrics(list(self.confirmed.values()) or self.curve[-1:])

    @cached_property
    def quality(self) -> Quality:
        return max((it.quality for it in self.measurements), default=Quality.PROBE)

    @cached_property
    def epoch_time_s(self) -> float | None:
        return self._median(Quality.BESIDE_OTHERS if self.is_time_in_doubt else self.quality)

    @property
    def launch(self) -> int | None:
        """The latest `run` or `resume` that its epoch time comes from."""
        return max(
            (it.launch for it in self.measurements if it.quality == self.quality), default=None
        )

    @property
    def gpu_seconds(self) -> float | None:
        """What one epoch takes of all its GPUs."""
        return None if self.epoch_time_s is None else self.ranks * self.epoch_time_s

    @property
    def is_timed_elsewhere(self) -> bool:
        return self.quality == Quality.OTHER_HARDWARE

    @property
    def timed_on(self) -> str | None:
        kinds = dict.fromkeys(it.hardware for it in self.measurements if it.quality == self.quality)
        return "; ".join(kinds) or None

    @property
    def epoch_time_estimated(self) -> bool:
        return self.quality < Quality.ALONE_WHOLE_PASS or self.is_time_in_doubt

    @property
    def is_time_in_doubt(self) -> bool:
        """Whether its one measurement alone is slower than those beside a neighbour.

        A neighbour only ever slows a trial, so that one was disturbed, and counts once repeated.
        """
        quality, beside_s = self.quality, self._median(Quality.BESIDE_OTHERS)
        best = [it.epoch_time_s for it in self.measurements if it.quality == quality]
        return beside_s is not None and len(best) == 1 and best[0] > SAME_TIME * beside_s

    def as_timed(self, most: Quality) -> Self:
        """A copy without measurements better than `most`, to compare with a trial that has none."""
        return replace(
            self, measurements=tuple(it for it in self.measurements if it.quality <= most)
        )

    def epochs_to_train(self, kind: JobKind, last_epoch: int) -> int:
        return {"train": last_epoch - len(self.curve), "retrain": last_epoch}.get(kind, 0)

    def _median(self, quality: Quality) -> float | None:
        times_s = [it.epoch_time_s for it in self.measurements if it.quality == quality]
        return statistics.median(times_s) if times_s else None


def mean_metrics(runs: Sequence[Score | Epoch]) -> dict[str, float]:
    """The other metrics that all of these runs have, each as its mean."""
    names = runs[0].other_metrics if runs else ()
    shared = [name for name in names if all(name in run.other_metrics for run in runs)]
    return {name: statistics.fmean(run.other_metrics[name] for run in runs) for name in shared}
