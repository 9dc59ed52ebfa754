"""A private Ray on this machine that neither listens nor calls beyond loopback."""

import logging
import resource
import secrets
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sweeper.base.errors import SweeperError
from sweeper.cluster.environment import (
    DRIVER_ENVIRONMENT,
    LOOPBACK_ENVIRONMENT,
    environment,
    first_sentence,
    output_to,
    patch_ray,
)
from sweeper.cluster.reaper import reaper
from sweeper.state.hardware import Hardware

_OBJECT_STORE_BYTES = 80 * 2**20  # Ray's minimum; only short messages pass through it
_FEWEST_OPEN_FILES, _USUAL_OPEN_FILES = 256, 1024
_TOKEN = secrets.token_hex(32)  # one a process, as Ray caches it

PRIVATE_ENVIRONMENT = {
    **DRIVER_ENVIRONMENT,
    **LOOPBACK_ENVIRONMENT,
    # Ray's monitor kills innocent actors and Tune does not survive it. We watch RAM ourselves.
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_worker_niceness": "0",
    "RAY_AUTH_MODE": "token",
}
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


@contextmanager
def local_ray(hardware: Hardware, scratch: Path, log: Path) -> Iterator[None]:
    """Runs Ray for the length of the block, printing to `log`. `scratch` must be a short path."""
    _allow_open_files()
    values = PRIVATE_ENVIRONMENT | {
        "RAY_AUTH_TOKEN": _TOKEN,  # else Ray writes one to ~/.ray
        "CUDA_VISIBLE_DEVICES": ",".join(gpu.visible_as for gpu in hardware.gpus),
    }
    if len(hardware.slots[0]) > 1:  # it would start a worker for each core
        values |= _NO_SPARE_WORKERS
    with environment(values), output_to(log), reaper(scratch):
        import ray

        patch_ray()
        try:
            _start(hardware, scratch, log)
            yield
        finally:
            ray.shutdown()


def _allow_open_files() -> None:
    """Raises the limit on open files. Short of them, Ray aborts this process without a word."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < _FEWEST_OPEN_FILES:
        raise SweeperError(
            f"only {most} files may be open at once, and Ray needs {_FEWEST_OPEN_FILES}. "
            "Raise `ulimit -n`, and then `sweeper resume`."
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(most, _USUAL_OPEN_FILES)), most))


def _start(hardware: Hardware, scratch: Path, log: Path) -> None:
    import ray

    try:
        ray.init(
            address="local",
            num_cpus=sum(map(len, hardware.slots)),  # Ray only counts them; jobs pin their own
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
        raise SweeperError(
            f"Ray did not start ({first_sentence(error)}); the machine may be overloaded. "
            f"See {log}. Nothing is lost: `sweeper resume` tries again."
        ) from None
