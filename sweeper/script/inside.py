"""A program's epochs as the start-up hook sees them: each is one pass over its training loader."""

from dataclasses import replace

from sweeper.script.durations import EpochTime, StepLog
from sweeper.script.hook import Hook, Pass
from sweeper.script.metrics import Metrics


class InsideView:
    """The steps, epochs and validations of one run."""

    def __init__(self, hook: Hook) -> None:
        self.hook, self.step_log = hook, StepLog()
        self._loader: str | None = None

    def update(self) -> bool:
        """Reads the hook's new records. True if a loader has given a batch."""
        news = self.hook.read()
        if news and (training := self.hook.training):
            self._loader = training[0].loader
        for seen in news:
            if seen.is_training and seen.steps and seen.loader == self._loader:
                values = {"step": seen.step, "steps": seen.steps, "data_wait_s": seen.wait_s}
                self.step_log.add(Metrics(dict(values), "line"), seen.started_at + seen.time_s)
        return bool(news)

    @property
    def epochs(self) -> list[Pass]:
        """The passes that trained on every batch. Others, such as a search for a rate, are none."""
        return [seen for seen in self.hook.training if seen.is_complete]

    def validation_after(self, epoch: Pass) -> list[Pass]:
        """The passes between an epoch and the next."""
        until = self._next_training_at(epoch)
        others = (it for it in self.hook.passes if it.loader != epoch.loader or not it.is_training)
        return [seen for seen in others if epoch.last_at <= seen.started_at < until]

    def validation_s(self, epoch: Pass, reported_at: float | None = None) -> float:
        """From the end of an epoch's training until its score, with any validation within it.

        Without a score yet, the passes are scaled up to their whole length.
        """
        within_s = max(0.0, epoch.last_at - epoch.started_at - epoch.time_s)
        passes = self.validation_after(epoch)
        if reported_at is None:
            return within_s + sum(seen.whole_time_s for seen in passes)
        after_s = min(reported_at, self._next_training_at(epoch)) - epoch.last_at
        return within_s + max(after_s, sum(seen.time_s for seen in passes))

    def epoch_time(self, index: int, reported_at: float, own_s: float | None) -> EpochTime | None:
        """The time of this run's epoch `index`, from 0. The program's `own_s` wins.

        Whole batches miss the share that was asked for, so a cut epoch is scaled to exactly that.
        """
        if index >= len(epochs := self.epochs):
            return None
        epoch, cut = epochs[index], self.hook.cut
        whole_s = replace(epoch, time_s=own_s or epoch.time_s).whole_time_s
        seconds = whole_s * (cut.share if cut else 1.0)
        return EpochTime(
            seconds=seconds,
            is_steady=index > 0 and epoch.shows_pace,
            wait_s=seconds * epoch.whole_wait_s / epoch.whole_time_s,
            val_s=self.validation_s(epoch, reported_at),
        )

    def _next_training_at(self, epoch: Pass) -> float:
        later = (it.started_at for it in self.hook.training if it.started_at > epoch.started_at)
        return next(later, float("inf"))
