"""What the search can ask for."""

from dataclasses import dataclass

from sweeper.core import events
from sweeper.core.knobs import KnobValues


@dataclass(frozen=True)
class Order:
    trial: int
    kind: events.JobKind
    measure_s: float = 0.0
    give_up_s: float | None = None
    is_whole_pass: bool = False  # whether a timing has the time for one
    last_epoch: int | None = None  # where a training pauses
    speed: KnobValues | None = None
    seed: int | None = None
    wants_score: bool = False  # on the samples that are kept for confirming
    node: str = ""

    def started_as(self, job: int) -> events.JobStarted:
        return events.JobStarted(
            job=job,
            trial=self.trial,
            kind=self.kind,
            last_epoch=self.last_epoch,
            speed=self.speed,
            seed=self.seed,
            node=self.node,
        )


# An event is to be recorded before asking again. None means: wait for a running job.
Decision = (
    Order
    | events.BudgetPlanned
    | events.StageStarted
    | events.TrialProposed
    | events.CurveShared
    | events.SpeedChosen
    | events.TrialDropped
    | events.RunEnded
    | None
)
