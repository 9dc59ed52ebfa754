"""A small file of figures that a user can send us, as it says nothing of who or where they are."""

import getpass
import json
import platform
import re
import socket
import time
from contextlib import suppress
from importlib.metadata import version

import psutil
import pynvml
import torch

from sweeper import __version__
from sweeper.base.files import write_file
from sweeper.system.cores import cpu_name, usable_cores

# Of an absolute path. In quotes it may hold spaces.
_FOLDERS = re.compile(r"""(?<=['"])/[^'"\n]*/|(?<![\w.)\]])/(?:[^/\s'"]+/)+""")
_GPU_UUID = re.compile(r"\b(GPU|MIG)-[0-9a-f-]{36}")


class ResultFile:
    """The machine and its versions, and then one entry a result. Each is written at once."""

    def __init__(self, path, gpus):
        self._path, self._started = path, time.monotonic()
        self._facts, self._results = _facts(gpus), {}
        path.parent.mkdir(parents=True, exist_ok=True)

    def add(self, name, entry):
        self._results[name] = _tidied(entry)
        elapsed_s = round(time.monotonic() - self._started)
        document = self._facts | {"elapsed_s": elapsed_s, "results": self._results}
        write_file(self._path, json.dumps(document, indent=1) + "\n")


def anonymous(text):
    """`text` without folders, the user's name, the host's name and the cards' UUIDs."""
    names = [socket.gethostname(), socket.gethostname().partition(".")[0]]
    with suppress(KeyError, OSError):  # a container's user may have no name
        names.append(getpass.getuser())
    text = _GPU_UUID.sub(r"\1", _FOLDERS.sub("", text))
    for name in filter(None, names):
        text = re.sub(rf"\b{re.escape(name)}\b", "***", text)
    return text


def _tidied(value):
    if isinstance(value, dict):
        return {name: _tidied(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_tidied(part) for part in value]
    if isinstance(value, float):
        return float(f"{value:.4g}")
    return anonymous(value) if isinstance(value, str) else value


def _facts(gpus):
    return {
        "date": time.strftime("%Y-%m-%d"),
        "gpus": [{"name": gpu.name, "memory_bytes": gpu.memory_bytes} for gpu in gpus],
        "cpu": cpu_name(),
        "cores": len(usable_cores()),
        "ram_bytes": psutil.virtual_memory().total,
        "versions": {
            "sweeper": __version__,
            "python": platform.python_version(),
            "torch": torch.__version__,
            "torchvision": version("torchvision"),
            "timm": version("timm"),
            "cuda": torch.version.cuda,
            "driver": _driver(),
        },
    }


def _driver():
    try:
        pynvml.nvmlInit()
        return pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError:
        return None
