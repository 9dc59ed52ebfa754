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
from sweeper.script.task import CommandTask, find_programs
from sweeper.state.resuming import resumed_spec
from sweeper.sweep.node_data import NodeData, NodePaths
from sweeper.sweep.task_files import TaskFiles
from sweeper.system.cores import cpu_name, usable_cores
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data


class NodeAgent:
    def __init__(self) -> None:
        self._held = ExitStack()
        self._scratch = self._held.enter_context(scratch_folder())
        self._held.enter_context(reaper(self._scratch))  # for when the driver is killed

    def facts(self) -> NodeFacts:
        return NodeFacts(
            host=Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            cpu_name=cpu_name(),
            cores=tuple(usable_cores()),
            versions=versions_here(),
            has_memory_monitor=os.environ.get("RAY_memory_monitor_refresh_ms") != "0",  # noqa: SIM112
        )

    def take_data(
        self, spec: SweepSpec, files: TaskFiles | None, manifest: dict[str, list[str]]
    ) -> tuple[NodePaths, str]:
        """Also the fingerprint of what was read."""
        if files:
            spec = updated(spec, task=files.unpack(self._scratch / "task"))
        if (named := spec.data.named_as) and named.exists():
            spec = resumed_spec(spec, str(named), {})
        if spec.command:
            find_programs(spec.command)
        task = CommandTask.of(spec) if spec.command else load_task(spec.task)
        self._data = read_data(
            task, spec.data.path, spec.seed, lambda *_: None, spec.data.options, manifest
        )
        self._node_data = NodeData(spec, task, self._data, self._scratch)
        return self._node_data.site, self._data.fingerprint()

    def manifest(self) -> dict[str, list[str]]:
        return self._data.manifest()

    def check_storage(self, marker: Path) -> None:
        if not marker.exists() or not os.access(marker.parent, os.W_OK):
            raise BadInputError(
                f"--storage {marker.parent} is not the driver's folder, or cannot be written to. "
                "Mount it there, or leave out --storage and Ray carries the checkpoints."
            )

    def ready_cache(self, configurations: list[KnobValues], cores: int) -> str | None:
        return self._node_data.ready_cache(configurations, cores)

    def save_parts(self, portions: Portions) -> tuple[Path, Path]:
        return self._node_data.save_parts(portions)

    def close(self) -> None:
        self._held.close()


def versions_here() -> dict[str, str]:
    return {"sweeper": __version__} | {name: version(name) for name in ("torch", "timm")}
