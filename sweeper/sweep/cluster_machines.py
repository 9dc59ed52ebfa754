"""A sweep on a Ray cluster: checking every node first, and then running jobs on them."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.text import some_of
from sweeper.base.units import format_duration
from sweeper.cluster.environment import output_to
from sweeper.cluster.layout import NodeFacts, lay_out, working_members
from sweeper.cluster.remote import Agents, Member, call_with_gpus, joined
from sweeper.cluster.source import JobSource
from sweeper.config.knobs import KnobValues
from sweeper.config.plan import Portions
from sweeper.config.spec import SweepSpec
from sweeper.state.hardware import Hardware
from sweeper.store.folder import SweepFolder
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.machines import Machines
from sweeper.sweep.node_agent import NodeAgent, versions_here
from sweeper.sweep.node_data import NodePaths
from sweeper.sweep.task_files import pack_task
from sweeper.system.slots import usable_gpus
from sweeper.workload.data import describe_changes
from sweeper.workload.observer import Observer
from sweeper.workload.runner import JobData, Runner

_QUICK_S, _PARTING_S = 300.0, 5.0


@contextmanager
def cluster_at(
    address: str, scratch: Path, clock: BudgetClock, observer: Observer
) -> Iterator[Machines]:
    """Join the Ray cluster at `address` for as long as the block lasts."""
    with joined(address, scratch / "ray.log") as members:
        cluster = _Cluster(address, members, scratch, clock, observer)
        try:
            yield cluster
        finally:
            cluster.close()


class _Cluster(Machines):
    """The nodes of a cluster, each reached through its `NodeAgent`."""

    def __init__(
        self,
        address: str,
        members: list[Member],
        scratch: Path,
        clock: BudgetClock,
        observer: Observer,
    ) -> None:
        self.address, self._members, self._scratch = address, members, scratch
        self._clock, self._observer = clock, observer
        self._agents = Agents(NodeAgent, [])
        self._shares_checkpoints = False

    def find_hardware(self, gpus: int | None, cpu_slots: int | None, most_ranks: int) -> Hardware:
        chosen, waiting = (
            working_members(self._members, gpus),
            self._waiting("looking at the nodes"),
        )
        self._agents = Agents(NodeAgent, list(chosen))
        facts = self._agents.call(NodeAgent.facts, on_wait=waiting)
        self._check(facts)
        found = call_with_gpus(usable_gpus, [it for it in facts if chosen[it]], waiting)
        if blind := [member.name for member, gpus in found.items() if not gpus]:
            raise BadInputError(
                f"Ray lists GPUs on {some_of(blind)}, but no NVIDIA GPU is visible there. "
                "Check `nvidia-smi`, or pass --gpus 0."
            )
        facts = {it: facts[it] for it in facts if it in found or not chosen[it]}
        if not facts:
            raise SweeperError("the cluster's nodes were lost before the sweep began.")
        return lay_out(facts, {it: found[it][: chosen[it]] for it in found}, cpu_slots, most_ranks)

    def take_data(self, spec: SweepSpec, runner: Runner) -> dict[str, NodePaths]:
        waiting = self._waiting("reading the data on each node", self._clock.left_s)
        taken = self._agents.call(
            NodeAgent.take_data, spec, pack_task(spec.task), runner.manifest(), on_wait=waiting
        )
        for member, (_, fingerprint) in taken.items():
            if fingerprint != spec.data.fingerprint:
                manifest = self._agents.call(NodeAgent.manifest, on_wait=waiting)[member]
                changes = describe_changes(runner.manifest(), manifest) or "another order"
                raise BadInputError(
                    f"node {member.name} has other data at {spec.data.path or 'the demo folder'} "
                    f"than this machine: {changes}. Copy it there again, or share one folder."
                )
        return {member.name: paths for member, (paths, _) in taken.items()}

    def check_storage(self, folder: Path) -> None:
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".sweeper-") as marker:
            waiting = self._waiting("checking --storage")
            self._agents.call(NodeAgent.check_storage, Path(marker.name), on_wait=waiting)
        self._shares_checkpoints = True

    def ready_cache(self, configurations: list[KnobValues], cores: int) -> str | None:
        waiting = self._waiting("checking each node's cache", self._clock.left_s)
        notices = self._agents.call(NodeAgent.ready_cache, configurations, cores, on_wait=waiting)
        return "\n".join(f"{it.name}: {text}" for it, text in notices.items() if text) or None

    def save_part(self, portions: Portions) -> dict[str, JobData]:
        waiting = self._waiting("choosing the trials' part of the data")
        parts = self._agents.call(NodeAgent.save_part, portions, on_wait=waiting)
        return {member.name: part for member, part in parts.items()}

    def run_jobs(self, source: JobSource, hardware: Hardware, folder: SweepFolder) -> None:
        with output_to(folder.logs / "ray.log"):
            from sweeper.cluster.file_transfer import file_server
            from sweeper.cluster.tuner import run_jobs

            with file_server(self._shares_checkpoints) as route:
                run_jobs(source, hardware, self._scratch, route)

    def close(self) -> None:
        with suppress(SweeperError):  # each node's reaper does the same
            self._agents.call(NodeAgent.close, on_wait=_deadline("", _PARTING_S))

    def _check(self, facts: dict[Member, NodeFacts]) -> None:
        for member, found in facts.items():
            for name, own in versions_here().items():
                if (theirs := found.versions.get(name)) == own:
                    continue
                difference = f"node {member.name} has {name} {theirs}, and this machine {own}"
                if name == "sweeper":
                    raise BadInputError(f"{difference}. Install the same on every node.")
                self._observer.note(f"Times and scores may differ by node: {difference}.")
        if watched := [member.name for member, it in facts.items() if it.has_memory_monitor]:
            self._observer.note(
                f"Ray's memory monitor is on at {some_of(watched)}, so one trial that takes too "
                "much RAM can interrupt all. Start Ray with RAY_memory_monitor_refresh_ms=0."
            )

    def _waiting(self, what: str, patience_s: float = _QUICK_S) -> Callable[[], None]:
        check = _deadline(what, patience_s)

        def on_wait() -> None:
            self._observer.working(what.capitalize())
            check()

        return on_wait


def _deadline(what: str, patience_s: float) -> Callable[[], None]:
    started = time.monotonic()

    def check() -> None:
        if (spent_s := time.monotonic() - started) > patience_s:
            raise SweeperError(
                f"gave up {what} after {format_duration(spent_s)}. Check the nodes with "
                "`ray status`, or pass a larger --budget."
            )

    return check
