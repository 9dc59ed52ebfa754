"""`sweeper.run`: the command in a child process.

A sweep takes over signals, standard streams and the environment, and Ray starts once in a process.
The caller keeps all of its own this way, and may have started CUDA.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from sweeper.api.results import Results, load
from sweeper.api.sent_task import reference_to
from sweeper.base.errors import BadInputError, SweeperError, unknown_name
from sweeper.base.python_values import plain
from sweeper.config.knobs import KnobValue
from sweeper.config.option import options_of
from sweeper.config.options import SweepRequest
from sweeper.store.folder import DEFAULT_PARENT
from sweeper.system.processes import module_command
from sweeper.training.registry import refuse_while_importing
from sweeper.training.task import AnyTask

_LAST_LINES = 20


def run(
    task: str | os.PathLike[str] | type[AnyTask] | None = None,
    *,
    from_: str | os.PathLike[str] | Results | None = None,
    data: str | os.PathLike[str] | None = None,
    budget: str | float | None = None,
    knobs: Mapping[str, Any] | None = None,
    baseline: Mapping[str, KnobValue] | None = None,
    epochs: int | None = None,
    target_epochs: int | None = None,
    trials: int | None = None,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    gpus: int | None = None,
    max_ram: str | None = None,
    options: Sequence[str] = (),
    quiet: bool = False,
    **settings: object,
) -> Results:
    """Runs a sweep as `sweeper run` does, and returns its results.

    `task` is a task's class or name, `file.py:Class`, or a sweep file. `budget` is such as "4h", or
    seconds. `knobs` are as `--set`: a value, a list, or {"low": ..., "high": ..., "log": ...}.
    `from_` is an earlier sweep to start from, which gives whatever is left out, even the task.
    `epochs` is the length of a trial, and `target_epochs` that of the real run of the pick.
    Any other flag with one value is a keyword too, such as `sampler="tpe"`, and `options` are
    further words of the command line. Progress goes to stderr unless `quiet`.

    An interrupt stops the sweep so that `sweeper resume` can go on with it, and is raised again.
    """
    refuse_while_importing()
    if isinstance(options, str):
        raise BadInputError(f"`options` is a list of words, such as {options.split()}.")
    if "--dry-run" in options:
        raise BadInputError("a dry run has no results to return. Use `sweeper run --dry-run`.")
    folder = None if out is None else Path(out).expanduser()
    earlier = from_.folder if isinstance(from_, Results) else from_
    settings |= {
        "from_": None if earlier is None else Path(earlier).expanduser(),
        "data": None if data is None else Path(data).expanduser(),
        "budget": budget if budget is None or isinstance(budget, str) else f"{budget:f}s",
        "epochs": epochs,
        "target_epochs": target_epochs,
        "trials": trials,
        "seed": seed,
        "out": folder,
        "gpus": gpus,
        "max_ram": max_ram,
    }
    flags = {it.key: it.flag for it in options_of(SweepRequest) if not it.repeats}
    if unknown := sorted(settings.keys() - flags.keys()):
        raise unknown_name("keyword", unknown[0], flags)
    words = [f"{flags[key]}={value}" for key, value in settings.items() if value is not None]
    words += _assignments("--set", "knobs", knobs) + _assignments(
        "--baseline", "baseline", baseline
    )
    if task is None:
        named = []
    elif isinstance(task, str | os.PathLike):
        named = ["--", os.path.expanduser(task)]  # noqa: PTH111  (a name is not a path)
    else:
        named = ["--", reference_to(task, folder.resolve().parent if folder else DEFAULT_PARENT)]
    return load(_carry_out(["run", *words, *map(str, options), "--json", *named], quiet))


def _assignments(option: str, argument: str, values: Mapping[str, Any] | None) -> list[str]:
    found = plain({} if values is None else values, argument)
    if not isinstance(found, dict):
        raise BadInputError(f'`{argument}` is a dict by knob, such as {{"batch_size": 32}}.')
    return [f"{option}={name}={json.dumps(it, ensure_ascii=False)}" for name, it in found.items()]


def _carry_out(words: list[str], quiet: bool) -> str:
    """The sweep's folder."""
    last_lines: deque[str] = deque(maxlen=_LAST_LINES)
    with (
        tempfile.NamedTemporaryFile("r", encoding="utf-8") as refusal,
        tempfile.TemporaryFile() as document,
        subprocess.Popen(
            module_command("sweeper.api.child", refusal.name, *words),
            stdin=subprocess.PIPE,
            stdout=document,
            stderr=subprocess.PIPE,
            env=_environment(),
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # so that it gets an interrupt once, from us
        ) as child,
    ):
        assert child.stderr is not None
        try:
            _relay(child.stderr, last_lines, quiet)
        except BaseException as error:
            child.send_signal(signal.SIGINT)
            _relay(child.stderr, last_lines, quiet or not isinstance(error, KeyboardInterrupt))
            raise
        failure = BadInputError if child.wait() == BadInputError.exit_code else SweeperError
        if message := refusal.read():
            raise failure(message)
        document.seek(0)
        with suppress(ValueError, KeyError):
            return str(json.load(document)["sweep"])
        told = "".join(last_lines).strip()
        if failure is BadInputError:  # the command line's own complaint, after its usage
            raise failure(told.rpartition("Error: ")[2])
        raise failure(f"the sweep ended with code {child.returncode} and no result.\n{told}")


def _relay(lines: IO[str], last_lines: deque[str], quiet: bool) -> None:
    """Through `sys.stderr`, since a notebook does not show what is written to a descriptor."""
    for line in lines:
        last_lines.append(line)
        if not quiet:
            print(line, end="", file=sys.stderr, flush=True)


def _environment() -> dict[str, str]:
    # A notebook names a plotting backend that exists only inside it.
    kept = {name: it for name, it in os.environ.items() if name != "MPLBACKEND"}
    return kept | {"PYTHONIOENCODING": "utf-8"}
