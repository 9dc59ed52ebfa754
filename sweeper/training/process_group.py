"""The processes (ranks) that train one model together, over `torch.distributed`."""

import io
import os
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

# The supervisor decides what is a hang. One rank may fill a cache for hours while the rest wait.
_PATIENCE = timedelta(days=20)
FIRST_EXCHANGE_S = 45.0
_EXCHANGED_FLOATS = 1, 2**20  # NCCL sends short and long messages in different ways

T = TypeVar("T")


class PeersUnreachableError(Exception):
    """The ranks have met, but their devices cannot exchange data."""


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among the ranks. A group of one, `ALONE`, sends no messages."""

    rank: int = 0
    size: int = 1
    # Always gloo, so that a short message never makes the host wait for its GPU.
    messages: Any = None

    @classmethod
    def join(cls, rank: int, size: int, device: str, meeting_file: Path) -> Self:
        """Join the other ranks. All are on one machine, so they meet by a file, on loopback."""
        os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
        distributed.init_process_group(
            "nccl" if device == "cuda" else "gloo",
            init_method=f"file://{meeting_file}",
            rank=rank,
            world_size=size,
            timeout=_PATIENCE,
        )
        return cls(rank, size, distributed.new_group(backend="gloo", timeout=_PATIENCE))

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def check_peers(self, device: torch.device, deadline_s: float = FIRST_EXCHANGE_S) -> None:
        """Try a first sum over all ranks' devices, and give up on it after `deadline_s`.

        Where peer-to-peer copies are blocked, NCCL spins for good, which looks like computing.
        Nothing interrupts it, so it runs in a thread, and the process must end if this raises.
        """
        parts = [torch.ones(count, device=device) for count in _EXCHANGED_FLOATS]
        is_right = Future[bool]()

        def exchange() -> None:
            try:
                for part in parts:
                    distributed.all_reduce(part)
                is_right.set_result(all(bool((part == self.size).all()) for part in parts))
            except Exception as error:
                is_right.set_exception(error)

        self.wait()  # so that a rank that is slow to start CUDA does not count
        thread = threading.Thread(target=exchange, daemon=True)
        thread.start()
        thread.join(deadline_s)
        if not is_right.done():
            raise PeersUnreachableError(f"its GPUs exchanged nothing in {deadline_s:.0f} s")
        if not is_right.result():
            raise PeersUnreachableError("its GPUs exchanged wrong values")

    def agree(self, verdict: bool) -> bool:
        """Return rank 0's verdict. Ranks that went by their own clocks would take unequal steps."""
        if self.size == 1:
            return verdict
        flag = torch.tensor([int(verdict)])
        distributed.broadcast(flag, 0, group=self.messages)
        return bool(flag)

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier(group=self.messages)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in order. Tensors on a GPU arrive on this rank's."""
        if self.size == 1:
            return [value]
        torch.save(value, packed := io.BytesIO())
        received = [b""] * self.size
        distributed.all_gather_object(received, packed.getvalue(), group=self.messages)
        return [torch.load(io.BytesIO(it), _on_own_device, weights_only=False) for it in received]

    def parallel(self, model: nn.Module, has_unused_parameters: bool) -> DistributedDataParallel:
        is_any_unused = any(self.gather(has_unused_parameters))
        return DistributedDataParallel(model, find_unused_parameters=is_any_unused)

    def share_buffers(self, model: nn.Module) -> None:
        """Give all ranks the batch-norm statistics of rank 0, which are those that are saved."""
        for buffer in model.buffers() if self.size > 1 else ():
            distributed.broadcast(sent := buffer.contiguous(), 0)
            buffer.copy_(sent)


ALONE = ProcessGroup()


def _on_own_device(storage: Any, place: str) -> Any:
    return storage.cuda() if place.startswith("cuda") else storage


def is_about_another_rank(error: BaseException) -> bool:
    """Whether this may only be how another rank's death looks from here."""
    return isinstance(error, distributed.DistError) or "gloo/transport" in str(error)
