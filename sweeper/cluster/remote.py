"""A Ray cluster that somebody else started: joining it, and calling on each of its nodes."""

import ipaddress
import logging
import socket
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.cluster.environment import (
    DRIVER_ENVIRONMENT,
    LOOPBACK_ENVIRONMENT,
    environment,
    first_sentence,
    output_to,
    patch_ray,
)

_CONNECT_S, _POLL_S = 10.0, 0.5
_USUAL_PORT = 6379

T = TypeVar("T")


@dataclass(frozen=True)
class Member:
    """A live node, with what no other job has reserved of it."""

    ray_id: str
    name: str
    cpus: int
    gpus: int


@contextmanager
def joined(address: str, log: Path) -> Iterator[list[Member]]:
    """Joins the cluster and yields its nodes. All that we start on it ends with the block."""
    values = dict(DRIVER_ENVIRONMENT)
    if address != "auto":
        host, port = _reachable(address)
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        values |= LOOPBACK_ENVIRONMENT if _is_loopback(host) else {}
    with environment(values):
        import ray

        patch_ray()
        try:
            with output_to(log):
                _connect(address)
            yield _members()
        finally:
            with output_to(log):
                ray.shutdown()


def on_node(ray_id: str) -> dict[str, Any]:
    """Options for a task or actor that must run there, and takes no slot."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(ray_id, False)}


def call_with_gpus(
    function: Callable[[], T], members: list[Member], on_wait: Callable[[], None]
) -> dict[Member, T]:
    """Calls `function` on each node, in a process that sees that node's free GPUs."""
    import ray

    remote = ray.remote(function)
    calls = {
        node: remote.options(**on_node(node.ray_id), num_gpus=node.gpus, max_retries=0).remote()
        for node in members
    }
    return _results(calls, on_wait)


class Agents:
    """An object of one class on each node. A node that is lost gives no answers any more."""

    def __init__(self, kind: type, members: list[Member]) -> None:
        import ray

        remote: Any = ray.remote(kind)
        self._actors = {it: remote.options(**on_node(it.ray_id)).remote() for it in members}

    def call(
        self, method: Callable[..., T], *arguments: object, on_wait: Callable[[], None]
    ) -> dict[Member, T]:
        """Calls `method` on every node at once, and `on_wait` while any has not answered."""
        calls = {
            member: getattr(actor, method.__name__).remote(*arguments)
            for member, actor in self._actors.items()
        }
        return _results(calls, on_wait)


class Ping:
    """Asks whether a node is alive. A dead one never answers, and leaves `live_node_ids` later."""

    def __init__(self, ray_id: str) -> None:
        self._ray_id = ray_id
        self._call = self._send()

    def is_answered(self, patience_s: float = 0.0) -> bool:
        import ray

        try:
            ray.get(self._call, timeout=patience_s)
        except ray.exceptions.GetTimeoutError:
            return False
        except ray.exceptions.RayError:
            self._call = self._send()
            return False
        return True

    def _send(self) -> Any:
        import ray

        return ray.remote(lambda: None).options(**on_node(self._ray_id), max_retries=0).remote()


def live_node_ids() -> set[str]:
    """The nodes that Ray has not yet given up for dead."""
    import ray

    return {node["NodeID"] for node in ray.nodes() if node["Alive"]}


def _results(calls: Mapping[Member, Any], on_wait: Callable[[], None]) -> dict[Member, Any]:
    import ray

    results, pending = {}, {call: member for member, call in calls.items()}
    while pending:
        on_wait()
        for call in ray.wait(list(pending), timeout=_POLL_S)[0]:
            member = pending.pop(call)
            try:
                results[member] = ray.get(call)
            except ray.exceptions.RayError as error:
                ping = Ping(member.ray_id)
                while member.ray_id in live_node_ids():
                    if isinstance(error, ray.exceptions.RayTaskError) or ping.is_answered(_POLL_S):
                        raise _error_on(member, error) from None
                    on_wait()
    return {member: results[member] for member in calls if member in results}


def _error_on(member: Member, error: Exception) -> SweeperError:
    if isinstance(cause := getattr(error, "cause", None), SweeperError):
        return type(cause)(f"on node {member.name}: {cause}")
    last_line = str(error).strip().splitlines()[-1]
    if "No module named" in str(error):
        return BadInputError(
            f"on node {member.name}: {last_line}. Install sweeper, and all that the task imports, "
            "in the Python that runs Ray there."
        )
    return SweeperError(f"on node {member.name}: {last_line}")


def _reachable(address: str) -> tuple[str, int]:
    """The address's host and port, if something listens there. Ray would try for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port or _USUAL_PORT
    except ValueError:
        host = None
    if "://" in address or not host or parts.path:
        raise BadInputError(
            f"--address {address}: write the head's HOST:PORT, such as 10.0.0.5:6379, or `auto`, "
            "and run sweeper on one of the cluster's machines. Ray Client is not supported."
        )
    try:
        socket.create_connection((host, port), _CONNECT_S).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInputError(
            f"no Ray cluster answers at {address} ({cause}). Start it, or pass another --address "
            "(`local` is this machine alone)."
        ) from None
    return host, port


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _connect(address: str) -> None:
    import ray

    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.WARNING)
    except Exception as error:  # its errors share no base class
        raise BadInputError(
            f"cannot join the Ray cluster at {address}: {first_sentence(error)}. sweeper must run "
            f"on one of its machines, with its token and its versions of Python and of Ray "
            f"({ray.__version__} here)."
        ) from None


def _members() -> list[Member]:
    """The live nodes, with the driver's own first."""
    import ray
    from ray._private.state import available_resources_per_node

    own, free = ray.get_runtime_context().get_node_id(), available_resources_per_node()
    nodes = sorted(
        (node for node in ray.nodes() if node["Alive"]),
        key=lambda it: (it["NodeID"] != own, it["NodeManagerHostname"], it["NodeID"]),
    )
    members, seen = [], Counter[str]()
    for node in nodes:
        ray_id, name = node["NodeID"], node["NodeManagerHostname"]
        seen[name] += 1
        cpus, gpus = (int(free.get(ray_id, {}).get(it, 0)) for it in ("CPU", "GPU"))
        unique_name = f"{name}-{seen[name]}" if seen[name] > 1 else name
        members.append(Member(ray_id, unique_name, cpus, gpus))
    return members
