"""Takes from a process, for good, the means to write a file.

The kernel enforces it, for every thread and every later child. So it holds for any library, signal
handler or `atexit` function, and no list of the ways to save weights is needed.
"""

from __future__ import annotations

import builtins
import ctypes
import errno
import fcntl
import io
import os
import resource
import stat
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple


class _Calls(NamedTuple):
    """The numbers of system calls on one kind of processor."""

    seccomp: int
    opening: dict[int, int]  # open and openat, with the place of their flags
    refused: tuple[int, ...]  # creat, openat2, io_uring_setup and connect
    skipped: tuple[int, ...]  # all forms of truncate, rename, mkdir, link and unlink


_CALLS = {
    "x86_64": _Calls(
        317,
        {2: 1, 257: 2},
        (85, 437, 425, 42),
        (76, 77, 82, 83, 84, 86, 87, 88, 258, 263, 264, 265, 266, 316),
    ),
    "aarch64": _Calls(277, {56: 2}, (437, 425, 203), (34, 35, 36, 37, 38, 45, 46, 276)),
}
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06  # of classic BPF
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_ALL_THREADS, _FULL_SPEED = 1, 4  # without the second, older kernels turn off speculation


def make_read_only() -> None:
    """Raises OSError, with nothing taken away, if the kernel will not do it."""
    null = os.open(os.devnull, os.O_RDWR)
    _install_filter()
    # A GPU's driver must still open its devices to read and write, and so a file can be too.
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    _discard_writes(null)


def _install_filter() -> None:
    calls = _CALLS.get(os.uname().machine)
    if calls is None or sys.maxsize < 2**32:
        raise OSError(errno.ENOSYS, "no seccomp filter is known for this processor")
    program = [(_LOAD, 0, 0, 0)]
    for numbers, error in ((calls.refused, errno.EROFS), (calls.skipped, 0)):
        for number in numbers:
            program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _ERRNO | error)]
    for number, place in calls.opening.items():
        program += [
            (_IF_EQUAL, 0, 4, number),
            (_LOAD, 0, 0, 16 + 8 * place),
            (_IF_ANY_BIT, 0, 1, os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
            (_RETURN, 0, 0, _ERRNO | errno.EROFS),
            (_RETURN, 0, 0, _ALLOW),
        ]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(*map(ctypes.c_ulong, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
    for flags in (_ALL_THREADS | _FULL_SPEED, _ALL_THREADS):
        if libc.syscall(*map(ctypes.c_long, (calls.seccomp, _SET_MODE_FILTER, flags)), header) == 0:
            return
    raise OSError(ctypes.get_errno(), "the kernel refused a seccomp filter")


def _discard_writes(null: int) -> None:
    """Lets the usual ways of logging and saving seem to work, so that the script goes on."""
    for descriptor in [int(it.name) for it in Path("/proc/self/fd").iterdir()]:
        with suppress(OSError):
            file = os.fstat(descriptor)
            is_written = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
            if descriptor in (1, 2) or (
                is_written and stat.S_ISREG(file.st_mode) and file.st_nlink
            ):
                os.dup2(null, descriptor)
    original = io.open

    def open_nothing(file: Any, mode: str = "r", *arguments: Any, **named: Any) -> Any:
        if not isinstance(file, int) and set(mode) & set("wax+"):
            file = os.dup(null)
        return original(file, mode, *arguments, **named)

    for module, name, replacement in (
        (builtins, "open", open_nothing),
        (io, "open", open_nothing),
        (os, "fsync", _nothing),
        (sys.modules["torch"], "save", _nothing),
        (sys.modules.get("safetensors.torch"), "serialize_file", _nothing),
    ):
        if module:
            setattr(module, name, replacement)


def _nothing(*_: Any, **__: Any) -> None:
    pass
