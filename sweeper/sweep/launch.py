"""One `run`, `resume` or `explain --measure` of a sweep: its journal and its trials."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.files import scratch_folder
from sweeper.base.record import updated
from sweeper.config.knobs import format_knobs
from sweeper.config.secrets import holds_secrets
from sweeper.state import events
from sweeper.state.ablation import Ablation
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from sweeper.store.journal import Journal
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.cluster_machines import cluster_at
from sweeper.sweep.code import code_digests
from sweeper.sweep.machines import Machines, ThisMachine
from sweeper.sweep.preparation import Prepared
from sweeper.system.cores import crowding_warning, others_cores
from sweeper.workload.observer import Observer


@contextmanager
def machines_at(address: str | None, clock: BudgetClock, observer: Observer) -> Iterator[Machines]:
    """The Ray cluster at `address`, or without one this machine."""
    with scratch_folder() as scratch:
        if address in (None, "local"):
            yield ThisMachine(scratch)
        else:
            with cluster_at(str(address), scratch, clock, observer) as cluster:
                yield cluster


@dataclass(frozen=True)
class SweepLaunch:
    """A prepared sweep whose folder this process holds."""

    folder: SweepFolder
    prepared: Prepared
    clock: BudgetClock
    tracking_uri: str | None
    observer: Observer
    only_plan: bool = False

    def create_journal(
        self, max_trials: int | None, inherited: events.ResultsInherited | None = None
    ) -> SweepState:
        """Record the start of a new sweep, with what it takes from an earlier one."""
        spec = self.prepared.spec
        created = events.SweepCreated(spec=spec)
        entries = [self._entry(created), self._entry(self._started(max_trials))]
        entries += [self._entry(inherited)] if inherited else []
        Journal(self.folder.journal).create(entries, holds_secrets(spec.command))
        return SweepState(entries)

    def continue_journal(
        self,
        state: SweepState,
        moved_data: Path | None,
        max_trials: int | None,
        ablation: Ablation | None = None,
    ) -> None:
        """Record that a sweep goes on, and say what has changed since it last ran."""
        before, now = state.hardware.slot_description, self.prepared.hardware.slot_description
        if now != before:
            self.observer.note(
                f"This sweep ran on {before}. Its scores are kept, and its trials are timed again "
                f"on {now}."
            )
        baseline = self.prepared.spec.baseline
        if added := {name: it for name, it in baseline.items() if name not in state.spec.baseline}:
            self.observer.note(f"The task has gained knobs. All trials keep {format_knobs(added)}.")
        started = updated(
            self._started(max_trials),
            data_path=str(moved_data.absolute()) if moved_data else None,
            added_knobs=added,
            ablation=ablation,
        )
        Journal(self.folder.journal).append(entry := self._entry(started))
        state.apply(entry)

    def announce(self, state: SweepState) -> None:
        """Tell the user what was read, and what will slow the trials or fill the disk."""
        hardware = self.prepared.hardware
        folder = None if self.only_plan else self.folder
        self.observer.sweep_started(folder, state, self.prepared.shared_knobs())
        for finding in self.prepared.runner.reading:
            self.observer.note(finding)
        cores = {core for slot in hardware.slots for core in slot}
        if not hardware.nodes and (crowded := crowding_warning(others_cores(cores), len(cores))):
            self.observer.note(f"Warning: {crowded} `taskset` gives each sweep cores of its own.")
        if notice := self.prepared.ready_cache():
            self.observer.note(notice)

    def run_trials(self, state: SweepState, stop: threading.Event) -> None:
        """Let the driver hand out jobs until the sweep ends."""
        from sweeper.sweep.driver import Driver  # bad input should not wait for Optuna

        prepared, folder = self.prepared, self.folder
        if holds_secrets(state.spec.command):
            folder.keep_private()
        driver = Driver(prepared, folder, state, self.clock, stop, self.observer, self.only_plan)
        if not driver.is_over():
            with prepared.runner.guarding_files(self.observer):
                prepared.machines.run_jobs(driver, prepared.hardware, folder)
        driver.close()

    def _started(self, max_trials: int | None) -> events.RunStarted:
        return events.RunStarted(
            hardware=self.prepared.hardware,
            budget_s=self.clock.budget_s,
            max_trials=max_trials,
            slot_ram_bytes=self.prepared.slot_ram_bytes,
            address=self.prepared.machines.address,
            code=code_digests(self.prepared.spec),
        )

    def _entry(self, event: events.Event) -> events.Entry:
        return events.Entry(at=time.time(), elapsed_s=self.clock.elapsed_s, event=event)
