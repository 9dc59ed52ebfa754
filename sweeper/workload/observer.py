"""How a command tells its caller what is going on."""

from collections.abc import Mapping

from sweeper.config.knobs import KnobValues
from sweeper.state.events import Epoch, Event
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from sweeper.worker.job import Progress


class Observer:
    """Hears what a command is doing. This one ignores it all. No method may block."""

    def note(self, text: str) -> None:
        """Something the user should know."""

    def reading_data(self, done: int, total: int) -> None:
        """`total` is 0 while the files are still being listed."""

    def working(self, text: str) -> None:
        """What a command without trials is doing now. Called often."""

    def sweep_started(
        self, folder: SweepFolder | None, state: SweepState, shared: KnobValues
    ) -> None:
        """A dry run has no folder. `shared` holds the knobs that all trials will have."""

    def event_recorded(self, state: SweepState, event: Event, trial: int | None) -> None: ...

    def still_running(
        self, state: SweepState, left_s: float, progress: Mapping[int, Progress]
    ) -> None:
        """`progress` is the latest of each job."""

    def epoch_trained(self, epoch: Epoch, epochs: int) -> None:
        """For `sweeper train`."""
