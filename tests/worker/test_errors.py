import errno

import pytest
from torch._utils import ExceptionWrapper

from sweeper.worker.errors import ending_for, ending_for_output


def as_raised_by_a_worker(error):
    try:
        raise error
    except Exception:
        wrapper = ExceptionWrapper(where="in DataLoader worker process 0")
    with pytest.raises(Exception, match="DataLoader worker") as caught:
        wrapper.reraise()
    return caught.value


@pytest.mark.parametrize("place", [lambda error: error, as_raised_by_a_worker])
@pytest.mark.parametrize(
    ("error", "outcome", "may_be_transient"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "disk_full", False),
        (OSError(errno.EIO, "Input/output error"), "crashed", True),
        (MemoryError("Unable to allocate 9 TiB"), "host_oom", False),
        (RuntimeError("unable to allocate shared memory(shm) for file"), "host_oom", False),
        (RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"), "gpu_oom", False),
        (ValueError("x" * 9000), "crashed", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_error_means_the_same_in_a_worker(place, error, outcome, may_be_transient):
    ended = ending_for(place(error), job=0)
    assert (ended.outcome, ended.may_be_transient) == (outcome, may_be_transient)
    assert len(ended.model_dump_json()) < 4096  # or it could be torn apart in the pipe


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        ("Cuda failure 2 'out of memory'", "gpu_oom"),
        ("Error while creating shared memory segment /dev/shm/nccl-a1", "host_oom"),
    ],
)
def test_nccl_gives_its_reason_last(reason, outcome):
    error = RuntimeError(f"NCCL error in: a.cpp:1, unhandled error\nLast error:\n{reason}")
    assert ending_for(error, 0).outcome == outcome


@pytest.mark.parametrize("place", [lambda error: error, as_raised_by_a_worker])
def test_a_missing_file_is_named(place):
    error = OSError(errno.ENOENT, "No such file or directory", "/videos/a.mp4")
    assert ending_for(place(error), 0).missing_file == "/videos/a.mp4"


@pytest.mark.parametrize(
    ("exit_code", "line", "reason"),
    [
        (-9, "epoch 1", "killed"),
        (137, "Killed", "killed"),
        (1, "traceback : Signal 9 (SIGKILL) received by PID 7", "killed"),
        (1, "RuntimeError: DataLoader worker (pid 7) exited unexpectedly", "worker_died"),
        (-15, "epoch 1", None),
        (1, "ValueError: a loader worker died", None),
    ],
)
def test_a_programs_crash_carries_its_reason(exit_code, line, reason):
    assert ending_for_output(exit_code, 0, [line], "the command").reason == reason
