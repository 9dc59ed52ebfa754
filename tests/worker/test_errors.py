import errno
import threading
import traceback

import pytest
import torch
from torch._utils import ExceptionWrapper
from torch.utils.data._utils import pin_memory

from sweeper.worker.errors import ending_for, ending_for_output, pin_thread_cause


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
        (RuntimeError("cannot allocate shared memory: No space left"), "host_oom", False),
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


def in_our_loop(error):
    return ending_for(error, 0)


def in_a_command(error):
    lines = "".join(traceback.format_exception(error)).splitlines()
    return ending_for_output(1, 0, ["epoch 1", *lines], "the command")


def in_a_rank_of_a_command(error):
    lines = "".join(traceback.format_exception(error)).splitlines()
    launcher = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "
    return ending_for_output(1, 0, [*(f"[rank1]: {it}" for it in lines), launcher], "the command")


everywhere = pytest.mark.parametrize("ending", [in_our_loop, in_a_command, in_a_rank_of_a_command])
CUDA_ERROR = "CUDA error: out of memory\nSearch for `cudaErrorMemoryAllocation' in the manual"
NCCL = "NCCL error in: a.cpp:1, unhandled cuda error\nLast error:\n"
TOO_LARGE = "out of resource: shared memory, Required: 131072, Hardware limit: 101376. Reducing"


@everywhere
@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has"),
        torch.OutOfMemoryError("Allocation on device 0 would exceed allowed memory."),
        torch.OutOfMemoryError("Allocation on device "),
        *map(
            RuntimeError,
            [
                CUDA_ERROR,
                "CUDA driver error: out of memory",
                "CUDA ran out of memory outside PyTorch's allocator.",
                "cuModuleLoadData failed with CUDA_ERROR_OUT_OF_MEMORY",
                "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
                "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
                "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
                "cuFFT error: CUFFT_ALLOC_FAILED",
                "cusolver error: CUSOLVER_STATUS_ALLOC_FAILED",
                NCCL + "Cuda failure 2 'out of memory'",
                NCCL + "Failed to CUDA calloc async 608 bytes",
                "Triton Error [CUDA]: out of memory",
                "backend='inductor' raised:\nRuntimeError: Triton Error [CUDA]: out of memory",
                "An exception occurred in a subprocess:\n\nCUDA driver error: out of memory",
            ],
        ),
    ],
    ids=lambda error: str(error)[-30:],
)
def test_every_librarys_words_for_a_full_gpu(ending, error):
    assert ending(error).outcome == "gpu_oom"


@everywhere
@pytest.mark.parametrize(
    "text",
    [
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED",
        NCCL + "Failed to CUDA host alloc 4096 bytes",
        "nvrtc: NVRTC_ERROR_OUT_OF_MEMORY",
    ],
)
def test_gpu_libraries_also_run_out_of_host_ram(ending, text):
    assert ending(RuntimeError(text)).outcome == "host_oom"


class Unpinnable:
    def __init__(self, error):
        self.error = error

    def pin_memory(self):
        raise self.error


def raised_in_pinning(error, has_thread):
    with pytest.raises(type(error)) as caught:
        try:
            pin_memory.pin_memory([Unpinnable(error)])
        except Exception:
            if not has_thread:
                raise
            wrapper = ExceptionWrapper(where="in pin memory thread for device 0")
        wrapper.reraise()
    return caught.value


@everywhere
@pytest.mark.parametrize("has_thread", [True, False])
def test_pinning_fails_for_want_of_host_ram_or_with_its_own_cause(ending, has_thread):
    ended = ending(raised_in_pinning(RuntimeError(CUDA_ERROR), has_thread))
    assert (ended.outcome, "pin_memory off" in ended.cause) == ("host_oom", True)
    ended = ending(raised_in_pinning(ValueError("a sparse batch"), has_thread))
    assert (ended.outcome, "ValueError: a sparse batch" in ended.cause) == ("crashed", True)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_what_ended_the_pin_thread_is_the_cause():
    def receive():
        raise RuntimeError("received 0 items of ancdata")

    last = "RuntimeError: Pin memory thread exited unexpectedly"
    with pytest.raises(RuntimeError, match="ancdata") as caught, pin_thread_cause():
        (thread := threading.Thread(target=receive)).start()
        thread.join()
        raise RuntimeError(last.partition(": ")[2])
    first = ending_for(caught.value, 0).cause
    assert ending_for_output(1, 0, [first, last], "the command").cause.endswith("ancdata")


@everywhere
@pytest.mark.parametrize(
    "error",
    [
        type("OutOfResources", (Exception,), {})(TOO_LARGE),
        RuntimeError(f"No valid triton configs. OutOfResources: {TOO_LARGE}"),
        torch.OutOfMemoryError("out of resource: triton_mm Required: 131072 Hardware limit:101376"),
    ],
)
def test_a_kernel_that_is_too_large_is_no_lack_of_memory(ending, error):
    ended = ending(error)
    assert ended.outcome == "crashed"
    assert "Hardware limit" in ended.cause and "Turn compile off" in ended.cause


@pytest.mark.parametrize(
    "survived",
    [
        f"E0101 select_algorithm.py:1] OutOfMemoryError: {TOO_LARGE}",
        "conv.py:456: UserWarning: Plan failed with an OutOfMemoryError: CUDA out of memory.",
        "    except torch.OutOfMemoryError:",
    ],
)
def test_what_a_program_survived_is_not_its_cause(survived):
    ended = ending_for_output(1, 0, [survived, "KeyError: 'label'"], "the command")
    assert (ended.outcome, ended.cause[-17:]) == ("crashed", "KeyError: 'label'")


def test_an_error_raised_from_a_full_gpu_is_one():
    error = RuntimeError("the step failed")
    error.__cause__ = torch.OutOfMemoryError("CUDA out of memory.")
    error.__cause__.__cause__ = error
    assert ending_for(error, 0).outcome == "gpu_oom"


@pytest.mark.parametrize(("number", "has_cure"), [(1, True), (1800, False)])
def test_a_commands_first_collective_that_times_out_names_the_cure(number, has_cure):
    line = f"Watchdog caught collective operation timeout: WorkNCCL(SeqNum={number}, OpType=ALL"
    assert ("NCCL_P2P_DISABLE=1" in ending_for_output(-6, 0, [line], "it").cause) == has_cure
