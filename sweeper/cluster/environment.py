"""The settings and patches that Ray needs in the driver, whoever started the cluster."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Ray reads these when it is imported.
DRIVER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Its C++ handler would abort the driver three seconds after a SIGTERM.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "10",
    "TUNE_GLOBAL_CHECKPOINT_S": "31536000",  # the journal is the record
}
# Despite its name this works on Linux, and is the only way to bind to 127.0.0.1.
LOOPBACK_ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def first_sentence(error: BaseException) -> str:
    """Shortens one of Ray's long errors, for a one-line message."""
    return str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__


def patch_ray() -> None:
    """Keeps Ray off the network and off SIGTERM, by private names: hence its pinned version."""
    import ray._private.node
    import ray._private.utils

    for owner, name in (
        # Even with the dashboard and usage statistics off, its process asks cloud metadata hosts.
        (ray._private.node.Node, "start_api_server"),
        # Ray would turn SIGTERM into an immediate exit.
        (ray._private.utils, "set_sigterm_handler"),
    ):
        getattr(owner, name)  # fails loudly if the name is gone
        setattr(owner, name, lambda *arguments, **options: None)
    # It would complain once a job that the result files we turned off are missing.
    logging.getLogger("ray.tune.analysis.experiment_analysis").setLevel(logging.ERROR)


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    """Sets environment variables for the length of the block."""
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
def output_to(log: Path) -> Iterator[None]:
    """Sends all output to `log`. By descriptor, since Ray's C++ and daemons bypass `sys.stdout`."""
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
