"""What the search can ask for."""

from dataclasses import dataclass

from sweeper.config.knobs import KnobValues
from sweeper.state import events
from sweeper.state.sweep import SweepState


@dataclass(frozen=True)
class JobRequest:
    """A job that the search wants run."""

    trial: int
    kind: events.JobKind
    measure_s: float = 0.0  # how long a probe or timing may measure
    give_up_s: float | None = None  # after which it ends as too slow
    is_whole_pass: bool = False  # whether a timing has the time for one
    last_epoch: int | None = None  # where a training pauses
    speed: KnobValues | None = None
    seed: int | None = None
    wants_score: bool = False  # on the samples that are kept for confirming
    sets_pace: bool = False
    node: str = ""

    def validated_epochs(self, state: SweepState) -> tuple[int, ...] | None:
        """The epochs to validate, or None for all. A retraining needs only its confirming score."""
        if self.kind == "retrain":
            return ()
        if state.plan is None or state.plan.validates_every_epoch:
            return None
        last = self.last_epoch or state.epochs
        # One earlier score of the anchor shows whether the curves still rise.
        return (last - last // 3, last) if self.wants_score else (last,)

    def started_as(self, job: int) -> events.JobStarted:
        """The journal's record of this request starting as job number `job`."""
        return events.JobStarted(
            job=job,
            trial=self.trial,
            kind=self.kind,
            last_epoch=self.last_epoch,
            speed=self.speed,
            seed=self.seed,
            sets_pace=self.sets_pace,
            node=self.node,
        )


# An event is to be recorded before asking again. None means: wait for a running job.
Decision = (
    JobRequest
    | events.BudgetPlanned
    | events.FidelityRaised
    | events.StageStarted
    | events.TrialProposed
    | events.CurveShared
    | events.SpeedChosen
    | events.TrialDropped
    | events.RunEnded
    | None
)
