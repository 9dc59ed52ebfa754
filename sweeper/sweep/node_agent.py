"""What runs on each node of a cluster, beside its jobs."""

import os
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from sweeper import __version__
from sweeper.base.errors import BadInputError
from sweeper.base.files import scratch_folder
from sweeper.base.record import updated
from sweeper.cluster.layout import NodeFacts
from sweeper.cluster.reaper import reaper
from sweeper.config.knobs import KnobValues
from sweeper.config.plan import Portions
from sweeper.config.spec import SweepSpec
from sweeper.data.index import Manifest
from sweeper.state.resuming import resumed_spec
from sweeper.sweep.node_data import NodeData, NodePaths
from sweeper.sweep.task_files import TaskFiles
from sweeper.system.cores import allowed_cores, cpu_name, usable_cores
from sweeper.workload.loading import open_runner, stored_task
from sweeper.workload.runner import JobData


class NodeAgent:
    """A Ray actor that does for its node what `ThisMachine` does for a lone machine."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self._scratch = self._held.enter_context(scratch_folder())
        self._held.enter_context(reaper(self._scratch))  # for when the driver is killed

    def facts(self) -> NodeFacts:
        return NodeFacts(
            host=Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            cpu_name=cpu_name(),
            cores=tuple(usable_cores()),
            allowed_cores=tuple(allowed_cores()),
            versions=versions_here(),
            has_memory_monitor=os.environ.get("RAY_memory_monitor_refresh_ms") != "0",  # noqa: SIM112
        )

    def take_data(
        self, spec: SweepSpec, files: TaskFiles | None, manifest: Manifest
    ) -> tuple[NodePaths, str]:
        """Read the data here. Returns its paths, and the fingerprint of what was read."""
        if files:
            spec = updated(spec, task=files.unpack(self._scratch / "task"))
        if (named := spec.data.named_as) and named.exists():
            spec = resumed_spec(spec, str(named), {})
        path, options = spec.data.path, spec.data.options
        self._runner = open_runner(
            stored_task(spec),
            path,
            spec.seed,
            lambda *_: None,
            options,
            manifest,
            spec.data.fingerprint,
        )
        self._runner.check_installed()
        self._node_data = NodeData(spec, self._runner, self._scratch)
        return self._node_data.paths, self._runner.summary.fingerprint

    def manifest(self) -> Manifest:
        return self._runner.manifest()

    def check_storage(self, marker: Path) -> None:
        if not marker.exists() or not os.access(marker.parent, os.W_OK):
            raise BadInputError(
                f"--storage {marker.parent} is not the driver's folder, or cannot be written to. "
                "Mount it there, or leave out --storage and Ray carries the checkpoints."
            )

    def ready_cache(self, configurations: list[KnobValues], cores: int) -> str | None:
        return self._node_data.ready_cache(configurations, cores)

    def save_part(self, portions: Portions) -> JobData:
        return self._node_data.save_part(portions)

    def close(self) -> None:
        self._held.close()


def versions_here() -> dict[str, str]:
    """The versions that must, or should, be the same on every node."""
    return {"sweeper": __version__} | {name: version(name) for name in ("torch", "timm")}
