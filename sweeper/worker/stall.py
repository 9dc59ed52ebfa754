"""Telling a hang from slow progress."""

# Without --stall-timeout, a trial hangs once it is silent for this many times its own longest
# pause, and at least for the floor. A trial that is using the CPU gets the higher floor.
_PAUSE_MULTIPLE = 20
_IDLE_FLOOR_S = 60.0
_COMPUTING_FLOOR_S = 600.0
_STARTING_FLOOR_S = 600.0  # a command may wait for a download, a lock or a licence
_COMPUTING_SHARE = 0.1  # of a core


class HangDetector:
    """Decides from a job's heartbeats and CPU time whether it has hung."""

    def __init__(self, timeout_s: float | None, now: float) -> None:
        self._timeout_s = timeout_s
        self._progress_at = self._computing_at = self._cpu_read_at = now
        self._cpu_time_s = 0.0
        self._longest_pause_s = 0.0
        self.has_started = False

    def saw_progress(self, now: float, was_step: bool = True) -> None:
        """Notes a heartbeat. Only a pause between steps earns more patience."""
        if self.has_started and was_step:
            self._longest_pause_s = max(self._longest_pause_s, now - self._progress_at)
        self._progress_at, self.has_started = now, True

    def saw_cpu_time(self, cpu_time_s: float | None, now: float) -> None:
        if cpu_time_s is None:  # what cannot be seen is not idle
            self._computing_at = now
            return
        if cpu_time_s - self._cpu_time_s > _COMPUTING_SHARE * (now - self._cpu_read_at):
            self._computing_at = now
        self._cpu_time_s, self._cpu_read_at = cpu_time_s, now

    def skip(self, suspended_s: float) -> None:
        """Discounts time in which the trial was not allowed to run."""
        self._progress_at += suspended_s
        self._computing_at += suspended_s

    def silence_s(self, now: float) -> float:
        return now - self._progress_at

    def idle_s(self, now: float) -> float:
        """For how long the trial has neither advanced nor computed."""
        return now - max(self._progress_at, self._computing_at)

    def has_hung(
        self,
        now: float,
        is_stepping: bool = True,
        knows_pace: bool = True,
        is_starting: bool = False,
    ) -> bool:
        """Whether to give up. Without `knows_pace`, it may compute in silence for any time."""
        if self._timeout_s is not None and is_stepping:
            # Building the model is not a step, and a short timeout is meant for steps.
            floor_s = 0.0 if self.has_started and knows_pace else _IDLE_FLOOR_S
            return self.silence_s(now) > max(self._timeout_s, floor_s)
        patience_s = max(_PAUSE_MULTIPLE * self._longest_pause_s, self._timeout_s or 0)
        if self.idle_s(now) > max(patience_s, _STARTING_FLOOR_S if is_starting else _IDLE_FLOOR_S):
            return True
        return knows_pace and self.silence_s(now) > max(patience_s, _COMPUTING_FLOOR_S)
