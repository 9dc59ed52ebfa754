"""Starts sweeper's processes as forks of one interpreter that has already imported everything.

A fresh Python needs about ten seconds for torch, MLflow and the rest, and a fork 50 ms. Each fork
is still a process of its own, with the arguments, folder, environment, streams, cores and exit code
that `subprocess` would have given it. It runs with the stand-ins of `stand_ins.py`.

`install` replaces `subprocess.Popen`, so the processes that sweeper itself starts are forks too.
"""

import atexit
import gc
import importlib
import inspect
import io
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path

FRESH = "SWEEPER_TEST_FRESH"  # set in a process's environment, it gets an interpreter of its own
PYTHON = [sys.executable, "-X", "warm"]  # before a script or `-c`, it asks for a fork
_MODULE = [sys.executable, "-P", "-m"]
_PROGRAMS = (
    "sweeper",
    "sweeper.api.child",
    "sweeper.script.cleanup",
    "sweeper.tracking.sync_process",
    "sweeper.worker.fork_server",
    *(["sweeper.training.cuda_check"] if os.environ.get("SWEEPER_TEST_GPU") else []),
)
_LIBRARIES = (
    "timm",
    "sklearn.datasets",
    "typer",
    "matplotlib.backends.backend_agg",
    "mlflow.store.tracking.sqlalchemy_store",
)
# The command line notes the time as it is imported, and Ray reads its settings.
_NOT_PRELOADED = ("sweeper.__main__", "sweeper.cli", "sweeper.cluster", "sweeper.lightning")
_REAL_POPEN = subprocess.Popen


class WarmPopen(_REAL_POPEN):
    """A `Popen` that asks the warm interpreter for a fork, if the command is one of sweeper's."""

    _link = None  # on which the warm interpreter sends the fork's id, and later its exit code

    def _execute_child(self, *arguments):
        given = inspect.signature(super()._execute_child).bind(*arguments).arguments
        environment = dict(os.environ if given["env"] is None else given["env"])
        if not _can_be_forked(given["args"], environment):
            return super()._execute_child(*arguments)
        request = {
            "words": [os.fspath(word) for word in given["args"]],
            "folder": str(Path(given["cwd"] or ".").absolute()),
            "environment": environment,
            "cores": list(os.sched_getaffinity(0)),
        }
        ends = given["p2cread"], given["c2pwrite"], given["errwrite"]
        streams = [own if end == -1 else end for own, end in enumerate(ends)]
        self._link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._link.connect(interpreter.address())
        socket.send_fds(self._link, [json.dumps(request).encode()], streams)
        self.pid, self._child_created = int(self._link.recv(32)), True
        pipes = "p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite"
        return self._close_pipe_fds(*(given[name] for name in pipes))

    def poll(self):
        if self._link is None:
            return super().poll()
        if select.select([self._link], [], [], 0)[0]:
            self.returncode = int(self._link.recv(32, socket.MSG_PEEK))  # for any thread to read
        return self.returncode

    def wait(self, timeout=None):
        if self._link is None:
            return super().wait(timeout)
        if not select.select([self._link], [], [], timeout and max(0, timeout))[0]:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def __del__(self):
        if self._link is None:
            super().__del__()
        else:
            self._link.close()


def _can_be_forked(words, environment):
    if not isinstance(words, list) or environment.get(FRESH):
        return False
    # A command's fork server is light, and must stay so: its RAM counts as the command's.
    is_ours = words[:3] == _MODULE and words[3] in _PROGRAMS and words[4:] != ["commands"]
    return is_ours or words[:3] == PYTHON


class _Interpreter:
    """The warm interpreter, seen from outside. It starts when first needed, and ends with us."""

    def __init__(self):
        self.environment = self.known_address = self.pid = None
        self._lock = threading.Lock()

    def address(self):
        with self._lock:
            if self.known_address is None:
                self._start()
        return self.known_address

    def _start(self):
        self._folder = tempfile.TemporaryDirectory(prefix="sweeper-warm-", dir="/tmp")
        self.known_address = f"{self._folder.name}/socket"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(self.known_address)
            listener.listen()
            code = f"from {__name__} import serve; serve({listener.fileno()})"
            self._process = _REAL_POPEN(
                # Forks keep this command line, in which sweeper knows its own by such a word.
                [sys.executable, "-c", code, "sweeper.forks"],
                cwd=Path(__file__).parents[2],
                env=self.environment,
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        self.pid = self._process.pid
        atexit.register(self._process.communicate)


interpreter = _Interpreter()


def install(address=None):
    """Call this once the environment is as all tests should have it.

    `address` is that of a warm interpreter which runs already.
    """
    interpreter.environment, interpreter.known_address = dict(os.environ), address
    subprocess.Popen = WarmPopen


def serve(descriptor):
    """The warm interpreter: forks for each request, and reports each fork's exit code."""
    from tests.support import stand_ins

    sys.path.remove("")  # as with `python -P`
    listener, links = socket.socket(fileno=descriptor), {}
    install(listener.getsockname())
    _preload()
    while sys.stdin not in (ready := select.select([sys.stdin, listener, *links], [], [])[0]):
        for ended in links.keys() & ready:
            pid, link = links.pop(ended)
            os.close(ended)
            with link, suppress(OSError):
                link.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        if listener in ready:
            link, _ = listener.accept()
            request, streams, *_ = socket.recv_fds(link, 2**20, 3)
            if (pid := os.fork()) == 0:
                for ended, (_, other) in links.items():
                    os.close(ended)
                    other.close()
                listener.close()
                os.setsid()
                link.send(b"%d" % os.getpid())  # only now can its group be signalled
                link.close()
                _become(json.loads(request), streams, stand_ins.install)
            links[os.pidfd_open(pid)] = pid, link
            for stream in streams:
                os.close(stream)
    os._exit(0)


def _preload():
    for name in _LIBRARIES:
        with suppress(ModuleNotFoundError):  # `make test-gpu` does without some
            importlib.import_module(name)
    for package in ("sweeper", "sweeper_tasks"):
        _import_all_in(importlib.import_module(package))
    gc.freeze()  # or each fork's first collection would copy all that was imported


def _import_all_in(package):
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if found.name not in (*_NOT_PRELOADED, *_PROGRAMS):
            with suppress(ModuleNotFoundError):  # a fork that needs it will say so
                module = importlib.import_module(found.name)
                if found.ispkg:
                    _import_all_in(module)


def _become(request, streams, prepare):
    """Turns this fork into the requested process, and never returns."""
    code = 1
    try:
        os.chdir(request["folder"])
        os.sched_setaffinity(0, request["cores"])
        os.environ.clear()
        os.environ.update(request["environment"])
        tempfile.tempdir = None
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _adopt_streams(streams)
        _adopt_path(os.environ.get("PYTHONPATH", ""))
        prepare()
        _run(request["words"])
        code = 0
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(BaseException):
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code if isinstance(code, int) else 1)  # unloading torch would take a second


def _run(words):
    sys.argv = words[3:]
    if words[:3] == _MODULE:
        sys.modules.pop(sys.argv[0], None)  # or runpy warns that it was imported before
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif sys.argv[0] == "-c":
        exec(sys.argv.pop(1), {"__name__": "__main__"})
    else:
        sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
        runpy.run_path(sys.argv[0], run_name="__main__")


def _adopt_path(path):
    """A file there replaces an imported module of its name in place, as a fake `pynvml` must."""
    sys.path[:0] = folders = [folder for folder in path.split(os.pathsep) if folder]
    for file in (file for folder in folders for file in Path(folder).glob("*.py")):
        if module := sys.modules.get(file.stem):
            vars(module).clear()
            module.__name__ = file.stem
            importlib.reload(module)


def _adopt_streams(streams):
    for number, (name, stream) in enumerate(
        zip(("stdin", "stdout", "stderr"), streams, strict=True)
    ):
        os.dup2(stream, number)
        os.close(stream)
        is_raw = number > 0 and bool(os.environ.get("PYTHONUNBUFFERED"))
        file = open(number, "wb" if number else "rb", 0 if is_raw else -1, closefd=False)  # noqa: SIM115
        text = io.TextIOWrapper(
            file,
            "utf-8",
            "backslashreplace" if number == 2 else "strict",
            line_buffering=number == 2 or file.isatty(),
            write_through=is_raw,
        )
        setattr(sys, name, text)
        setattr(sys, f"__{name}__", text)
