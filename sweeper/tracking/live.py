"""Keeping a running sweep's report fresh, apart from the process that drives it."""

import time
from contextlib import suppress

from sweeper.report.files import ResultFiles, result_files, write_results
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from sweeper.store.journal import Journal

_REDRAW_INTERVAL_S = 60.0
_CPU_SHARE = 0.02  # of one core, at most, for drawing


class LiveResults:
    """Follows a sweep's journal, and redraws its result files when that disturbs no timing."""

    def __init__(self, folder: SweepFolder) -> None:
        self.state, self._folder, self._journal = SweepState(), folder, Journal(folder.journal)
        self._files: ResultFiles | None = None
        self._drawn: tuple[int, str] | None = None
        self._next_at, self._has_pick = 0.0, False

    def refresh(self, is_last: bool) -> ResultFiles | None:
        """Catches up with the journal. Returns the same object until there is a new drawing."""
        state = self._read()
        if is_last and not state.ended:
            state.abandon()
        if not self._is_due():
            return self._files
        started_at, self._drawn = time.monotonic(), (state.revision, state.phase)
        self._has_pick = default_pick(state) is not None
        files = self._files = result_files(self._folder, state)
        drawing_s = time.monotonic() - started_at
        self._next_at = started_at + max(_REDRAW_INTERVAL_S, drawing_s / _CPU_SHARE)
        # Once the run has ended its driver writes the files, and older ones must not follow.
        if self._read().phase == "running":
            folder = self._folder
            with suppress(OSError):  # the driver will meet a full disk too, and say so
                write_results({it: files[it] for it in (folder.table, folder.plot, folder.report)})
        return files

    def _read(self) -> SweepState:
        for entry in self._journal.read_new():
            self.state.apply(entry)
        return self.state

    def _is_due(self) -> bool:
        state = self.state
        if self._drawn == (state.revision, state.phase):
            return False
        if state.phase != "running":
            return True
        if any(job.kind == "timing" for job in state.jobs.values()):
            return False  # a trial that is timed alone would feel it
        is_first_pick = not self._has_pick and default_pick(state) is not None
        return is_first_pick or time.monotonic() > self._next_at
