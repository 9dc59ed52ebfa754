"""A private Ray on this machine that neither listens nor calls beyond loopback."""

import logging
import os
import secrets
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sweeper.cluster.janitor import janitor
from sweeper.core.errors import SweeperError
from sweeper.core.spec import Hardware

_OBJECT_STORE_BYTES = 80 * 2**20  # Ray's minimum; only short messages pass through it
_TOKEN = secrets.token_hex(32)  # one a process, as Ray caches it

# Ray reads these when it is imported.
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name this works on Linux, and is the only way to bind to 127.0.0.1.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    # Ray's monitor kills innocent actors and Tune does not survive it. We watch RAM ourselves.
    "RAY_memory_monitor_refresh_ms": "0",
    # Its C++ handler would abort the driver three seconds after a SIGTERM.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    "RAY_worker_niceness": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "10",
    "TUNE_GLOBAL_CHECKPOINT_S": "31536000",  # the journal is the record
}


@contextmanager
def local_ray(hardware: Hardware, scratch: Path, log: Path) -> Iterator[None]:
    """`scratch` must have a short path. Whatever Ray prints goes to `log`."""
    environment = _ENVIRONMENT | {
        "RAY_AUTH_TOKEN": _TOKEN,  # else Ray writes one to ~/.ray
        "TUNE_MAX_PENDING_TRIALS_PG": str(len(hardware.slots)),
        "CUDA_VISIBLE_DEVICES": ",".join(gpu.visible_as for gpu in hardware.gpus),
    }
    with _environment(environment), _output_to(log), janitor(scratch):
        import ray

        _patch_ray()
        # It would complain once a job that the result files we turned off are missing.
        logging.getLogger("ray.tune.analysis.experiment_analysis").setLevel(logging.ERROR)
        try:
            _start(hardware, scratch, log)
            yield
        finally:
            ray.shutdown()


def _start(hardware: Hardware, scratch: Path, log: Path) -> None:
    import ray

    try:
        ray.init(
            address="local",
            num_cpus=len(hardware.slots),  # each slot's cores are pinned by its jobs
            num_gpus=len(hardware.gpus),
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.WARNING,
            object_store_memory=_OBJECT_STORE_BYTES,
            _plasma_directory=str(scratch),  # /dev/shm is small in Docker, and the loaders'
            _temp_dir=str(scratch),
        )
    except Exception as error:  # Ray raises the plain class when its 30 seconds are up
        traceback.print_exc()
        cause = str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise SweeperError(
            f"Ray did not start ({cause}); the machine may be overloaded. See {log}. "
            "Nothing is lost: `sweeper resume` tries again."
        ) from None


def _patch_ray() -> None:
    """Private names, which is why Ray is pinned. Each read fails loudly if one is gone."""
    import ray._private.node
    import ray._private.utils

    for owner, name in (
        # Even with the dashboard and usage statistics off, its process asks cloud metadata hosts.
        (ray._private.node.Node, "start_api_server"),
        # Ray would turn SIGTERM into an immediate exit.
        (ray._private.utils, "set_sigterm_handler"),
    ):
        getattr(owner, name)
        setattr(owner, name, lambda *arguments, **options: None)


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """By descriptor, since Ray's C++ and its daemons write past `sys.stdout`."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("ab") as file:
        for descriptor in saved:
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)
