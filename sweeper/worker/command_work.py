"""Starts a job's command, once or several times, and passes on its signs of life."""

import itertools
import sys
import time
from collections.abc import Callable, Sequence

from sweeper.config.secrets import masked, shown_arguments
from sweeper.script.cleanup import clean_up
from sweeper.script.hook import Cut, Hook
from sweeper.script.invocation import Invocation
from sweeper.script.metrics import Metrics, UnreadableMetricError
from sweeper.script.run import ScriptRun
from sweeper.worker.channel import Channel, Heartbeat
from sweeper.worker.errors import JobFailedError, ending_for_output
from sweeper.worker.job import Job, JobWarning

_WARN_S = 120.0  # without any result


class CommandWork:
    """What training a command and timing it have in common."""

    # Of the latest attempt, as `begin` sets them.
    invocation: Invocation
    script: ScriptRun

    def __init__(self, job: Job, channel: Channel) -> None:
        assert job.run is not None
        self.job, self.settings, self.channel = job, job.run, channel
        self.command, self.beat = job.run.command, Heartbeat(job.id, channel)
        self.uses_hook = job.run.uses_hook and self.command.suits_hook(job.epochs)
        self._may_warn = True

    def warn(self, text: str) -> None:
        self.channel.send(JobWarning(job=self.job.id, text=text))

    def begin(
        self,
        invocation: Invocation,
        done: int = 0,
        keeps_folder: bool = False,
        cut: Cut | None = None,
    ) -> ScriptRun:
        """Makes the folder for an attempt that follows `done` epochs, and runs the setup."""
        folder = invocation.trial_dir
        if folder.exists() and not keeps_folder:  # a program may resume whatever it finds there
            names = (folder.with_name(f"{folder.name}-attempt-{it}") for it in itertools.count(1))
            folder.rename(next(path for path in names if not path.exists()))
        invocation.make_folder()
        self.invocation = invocation
        hook = Hook(self.job.hook_records, cut) if self.uses_hook else None
        self.script = ScriptRun(invocation, done, sys.stdout, self._on_output, hook)
        self.beat.announce("starting")
        if self.command.setup:
            self.execute(self.command.setup, on_metrics=lambda _: None, who="its setup")
        return self.script

    def _on_output(self) -> None:
        script = self.script
        # Until its first step or epoch, nobody knows how long a silence is normal.
        if script.step_log.first_at or any(epoch.is_closed for epoch in script.epochs[:1]):
            self.beat.announce(None)
        self.beat(script.step_log.share)
        if self._may_warn and (warning := self._early_warning()):
            self._may_warn = False
            self.warn(f"{warning} Expected {script.expectation()}.")

    def _early_warning(self) -> str | None:
        """A sign of a wrong pattern, which would otherwise show only after a whole training."""
        script = self.script
        if not (script.epochs or script.printed_steps.first_at):
            is_silent = not script.inside and time.monotonic() - script.started_at > _WARN_S
            is_due = script.reader.has_near_miss or is_silent
            return "The command has given no result so far." if is_due else None
        if script.epoch_log.has_rival_metrics:
            return "Several lines give one epoch a metric, and the first counts."
        if len(script.epochs) > 2 and self.lacks_metric():
            return "The command has given no metric so far, which is fine if it validates later."
        return None

    def lacks_metric(self) -> bool:
        is_expected = self.command.goal != "none" and not self.command.evaluate
        return is_expected and not any("metric" in epoch.values for epoch in self.script.epochs)

    def execute(
        self,
        arguments: Sequence[str],
        has_enough: Callable[[], bool] = lambda: False,
        on_metrics: Callable[[Metrics], None] | None = None,
        who: str = "the command",
    ) -> bool:
        """Runs the setup, the training or the evaluation. True if it ended by itself."""
        job, invocation = self.job, self.invocation
        if invocation.cid_file.exists():  # of the step before
            print(clean_up(invocation))
        filled = invocation.filled(arguments)
        shown = masked(shown_arguments(filled), invocation.secret_values)
        print(f"--- {job.kind} on {job.place}: {shown}", flush=True)
        try:
            exit_code = self.script.run(arguments, has_enough, on_metrics)
        except UnreadableMetricError as error:
            raise JobFailedError(job.ended("crashed", str(error))) from None
        except (FileNotFoundError, PermissionError) as error:
            cause = f"cannot run {filled[0]}: {error.strerror}"
            raise JobFailedError(job.ended("crashed", cause)) from None
        if exit_code:
            raise JobFailedError(ending_for_output(exit_code, job.id, self.script.tail, who))
        return exit_code is not None

    def close_last(self, last: int) -> None:
        """Closes the epochs of a program that has ended, and was to end with epoch `last`."""
        log, command, inside = self.script.epoch_log, self.command, self.script.inside
        is_counted = last == 1 or (inside is not None and len(inside.epochs) == last)
        # Where there is one epoch, or the hook has counted them, the program needs to name none.
        if is_counted and not log.epochs and (command.evaluate or command.goal == "none"):
            for number in range(1, last + 1):
                log.add(Metrics({"epoch": number}, "line"), time.monotonic())
        elif is_counted and log.epochs and not log.is_numbered:
            log.epochs[-1].number = max(last, log.epochs[-1].number)
        log.close(time.monotonic())
