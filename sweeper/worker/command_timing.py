"""Times a user's command, and finds out at first what the start-up hook can do for it."""

import math
import time
from dataclasses import replace

from sweeper.base.record import updated
from sweeper.script.hook import Cut
from sweeper.script.run import ScriptRun
from sweeper.script.timing import throughput_of, timing_of
from sweeper.state.events import JobTimed, Timing, TrainingLoader
from sweeper.worker.command_epochs import no_result
from sweeper.worker.command_work import CommandWork
from sweeper.worker.errors import JobFailedError

_PROBE_STEPS = 199  # no epoch is likely to have just so many
_DWARFS_IMPORTS_S = 300.0
_CHECK_STEPS, _LEAST_CHECK_S = 3, 10.0
_VALIDATED_STEPS = 3  # from which validation is scaled up


class _CannotCutError(Exception):
    """Why a command cannot be given shorter epochs."""


class CommandTiming(CommandWork):
    """A probe, a timing or a measurement of throughput."""

    def run(self) -> None:
        """Sends the epoch time. The first timing of a sweep also says what the hook sees."""
        job, timing = self.job, self._time()
        if job.kind == "throughput":
            self._say_if_outside()
            return self.channel.send(throughput_of(self.script, timing, job.knobs))
        if self.uses_hook and self.settings.loader is None:
            timing = self._with_loader(timing)
        elif self.uses_hook:
            timing = updated(timing, loader=self.settings.loader)
        return self.channel.send(JobTimed(job=job.id, timing=timing, device_name=job.device_name))

    def _time(self, may_limit_steps: bool = True) -> Timing:
        job, invocation = self.job, self.job.invocation()
        if job.kind == "probe" and self.settings.has_steps and may_limit_steps:
            invocation = replace(invocation, max_steps=_PROBE_STEPS)
        script = self.begin(invocation)
        if self.execute(self.command.arguments, self._is_timed):
            self.close_last(job.epochs)
        if invocation.max_steps == script.step_log.steps == _PROBE_STEPS:  # it shortened its epoch
            return self._time(may_limit_steps=False)
        if (timing := timing_of(script)) is None:
            raise no_result(job, script, "result")
        self._check_metric()
        return timing

    def _check_metric(self) -> None:
        """Finds a wrong pattern now if it has run to its end, and not after a training more."""
        script = self.script
        is_over = any(it.is_closed and it.number >= self.job.epochs for it in script.epochs[-1:])
        if (is_over or script.has_ended) and self.lacks_metric():
            raise no_result(self.job, script, "metric" if script.epochs else "result")

    def _is_timed(self) -> bool:
        """Whether it has run for long enough to give its epoch time."""
        job, script = self.job, self.script
        times, estimate = script.times(), script.step_log.estimate()
        if any(epoch_time.is_steady for epoch_time in times):
            return True
        if script.inside and len(script.inside.epochs) > 1 and not script.epochs:
            return True  # it reports only at its end
        began_at = script.step_log.first_at or script.started_at
        is_late = time.monotonic() - began_at > job.measure_s
        if estimate:
            return is_late or (job.kind == "probe" and estimate.is_converged)
        if not (is_late and times and job.kind == "timing") or job.is_whole_pass:
            return False
        # Without steps, only a second epoch shows the steady state. The first will do if its time
        # is free of the imports, or dwarfs them, or there is no time for another.
        longest_s = min(_DWARFS_IMPORTS_S, 0.4 * (job.give_up_s or math.inf))
        is_exact = script.inside is not None or "epoch_time_s" in script.epochs[0].values
        return is_exact or times[0].seconds > longest_s

    def _with_loader(self, timing: Timing) -> Timing:
        """Runs it again with epochs of a few steps, before a plan relies on cutting them.

        That also shows what validation takes, and whether its epochs are passes over the loader:
        those of a program that counts steps are not, and it is timed from outside.
        """
        whole = self.script
        if whole.inside is None:
            self._say_if_outside()
            return timing
        first, was_matched = whole.inside.hook.training[-1], _are_passes_epochs(whole)
        assert first.steps is not None
        loader = TrainingLoader(name=first.loader, steps=first.steps, can_be_cut=False)
        stops_short = bool(whole.epoch_log.closed) and not whole.inside.epochs
        if was_matched and first.steps == 1:
            return updated(timing, loader=loader)
        steps = max(1, min(_CHECK_STEPS, first.steps // 2))
        try:
            cut = Cut(first.loader, steps=steps, epochs=self.job.epochs)
            val_s = None if stops_short else self._validation_when_cut(cut)
        except _CannotCutError as error:
            if was_matched:
                self.warn(f"The command's epochs cannot be shortened, because {error}.")
                return updated(timing, loader=loader)
            val_s = None
        if val_s is not None:
            loader = updated(loader, can_be_cut=True)
            return updated(timing, val_time_s=timing.val_time_s or val_s, loader=loader)
        self._say_why_outside("its epochs are not whole passes over its training loader")
        self.uses_hook = False
        return self._time()

    def _validation_when_cut(self, cut: Cut) -> float | None:
        """What validation takes; None if the program's epochs are not the shortened passes."""
        script, is_matched = self.begin(self.job.invocation(), cut=cut), False

        def has_enough() -> bool:
            nonlocal is_matched
            if (inside := script.inside) is None or script.step_log.first_at is None:
                return False
            if not inside.hook.training[-1].is_cut:
                return True
            is_matched |= _are_passes_epochs(script)
            if is_matched and script.epoch_log.closed and not self.lacks_metric():
                return True
            latest = inside.hook.passes[-1]
            is_validating = not (latest.is_training or latest.is_complete)
            if not inside.epochs or (is_validating and latest.step < _VALIDATED_STEPS):
                return False
            waited_s = time.monotonic() - inside.epochs[0].last_at
            return waited_s > max(self.job.measure_s, _LEAST_CHECK_S)

        try:
            if self.execute(self.command.arguments, has_enough):
                self.close_last(self.job.epochs)
        except JobFailedError as error:
            raise _CannotCutError(f"it then fails: {error.ending.cause}") from None
        if script.inside is None or not script.inside.hook.training[-1].is_cut:
            raise _CannotCutError("its sampler does not allow that")
        if not (epochs := script.inside.epochs):
            return None
        validated = [it for it in script.inside.validation_after(epochs[0]) if it.is_complete]
        if validated and all(seen.is_cut and not seen.is_training for seen in validated):
            raise _CannotCutError("it is scored with the loader that it trains on")
        has_trained_all = script.has_ended and len(epochs) == self.job.epochs
        if not (is_matched or has_trained_all or _are_passes_epochs(script)):
            return None
        self._check_metric()
        if len(epochs) > 2 and not script.epochs:
            self.warn(f"The command has given no result so far. Expected {script.expectation()}.")
        reported = next((it.val_s for it in script.times() if it.val_s is not None), None)
        return script.inside.validation_s(epochs[0]) if reported is None else reported

    def _say_if_outside(self) -> None:
        """A program that reports its own steps loses little."""
        script = self.script
        if script.obstacle and not script.step_log.first_at:
            self._say_why_outside(script.obstacle)

    def _say_why_outside(self, reason: str) -> None:
        self.warn(
            f"Sweeper cannot see inside the command, because {reason}. So it is timed by what it "
            "prints, and its epochs cannot be shortened."
        )


def _are_passes_epochs(script: ScriptRun) -> bool:
    """Whether the first pass was followed by validation, or each pass so far by an epoch's line."""
    if script.inside is None or not (passes := script.inside.epochs):
        return False
    reported = max((epoch.number for epoch in script.epoch_log.closed), default=0)
    # The next epoch's first batch is not yet known to be for training.
    after = script.inside.validation_after(passes[0])
    is_validated = any(seen.loader != passes[0].loader for seen in after)
    return reported == len(passes) or (is_validated and reported <= len(passes))
