"""The process in which a job runs."""

import faulthandler
import os
import pickle
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

import torch

from sweeper.core.events import Epoch, EpochFinished, JobEnded, JobTimed
from sweeper.core.knobs import format_knobs
from sweeper.monitor.processes import die_with_parent
from sweeper.training.checkpoint import restore_checkpoint, save_checkpoint, save_tensors
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task
from sweeper.training.timing import probe, time_pass, time_steps
from sweeper.trial.errors import ending_for
from sweeper.trial.job import Job, Message, Progress

_BEAT_INTERVAL_S = 0.25
_LARGEST_CONTEXT_BYTES = 2**30


class Channel:
    """A pipe shared with loader workers. Lines under 4096 bytes are never interleaved."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def send(self, message: Message) -> None:
        os.write(self._descriptor, message.model_dump_json().encode() + b"\n")


class _Heartbeat:
    def __init__(self, job: int, channel: Channel) -> None:
        self._job, self._channel = job, channel
        self._pid, self._sent_at = 0, 0.0
        self._share: float | None = None

    def __call__(self, share_of_epoch: float | None = None) -> None:
        now, pid = time.monotonic(), os.getpid()
        self._share = share_of_epoch or self._share
        if pid != self._pid or now - self._sent_at >= _BEAT_INTERVAL_S:
            self._channel.send(Progress(job=self._job, pid=pid, share_of_epoch=self._share))
            self._pid, self._sent_at, self._share = pid, now, None


def run_child(job: Job, channel: Channel) -> None:
    try:
        _isolate(job)
        _run(job, channel)
    except BaseException as error:
        channel.send(ending_for(error, job.id))
        traceback.print_exc()
    else:
        channel.send(JobEnded(job=job.id, outcome="done"))


def _isolate(job: Job) -> None:
    """Nothing that matters is left to what the fork server happened to have."""
    os.setsid()
    die_with_parent()
    os.register_at_fork(after_in_child=die_with_parent)
    os.sched_setaffinity(0, job.cores)
    os.environ["CUDA_VISIBLE_DEVICES"] = job.gpu.visible_as if job.gpu else ""
    os.environ["TMPDIR"] = tempfile.tempdir = str(job.scratch)
    with suppress(OSError):  # if the kernel must kill something, let it be a trial
        Path("/proc/self/oom_score_adj").write_text("1000")
    log = os.open(job.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    torch.set_num_threads(job.threads)
    if job.device == "cuda" and job.limits.max_vram_bytes:
        # torch caps only its allocator, so leave room for the CUDA context.
        free, total = torch.cuda.mem_get_info()
        allowed = job.limits.max_vram_bytes - min(total - free, _LARGEST_CONTEXT_BYTES)
        torch.cuda.set_per_process_memory_fraction(min(1.0, max(0.0, allowed / total)))


def _run(job: Job, channel: Channel) -> None:
    started = time.perf_counter()
    place = f"GPU {job.gpu.visible_as} and " if job.gpu else ""
    print(f"--- {job.kind} on {place}cores {list(job.cores)}: {format_knobs(job.knobs)}")
    task = load_task(job.task)
    data = pickle.loads(job.data_index.read_bytes())
    beat = _Heartbeat(job.id, channel)
    trainer = Trainer(
        task,
        data,
        job.knobs,
        epochs=job.epochs,
        seed=job.seed,
        device=job.device,
        weights=job.weights,
        beat=beat,
    )
    beat()
    if job.kind in ("train", "retrain"):
        _train(job, trainer, channel)
        return
    measure = probe if job.kind == "probe" else time_pass if job.is_whole_pass else time_steps
    timing = measure(trainer, time.perf_counter() - started, job.measure_s)
    if job.checks_memory and (workers := int(job.knobs["workers"])):
        # Validation's workers add to the peak, and a trial that shares its scores runs no epoch.
        trainer.validate(most_batches=workers)
    print(timing)
    channel.send(JobTimed(job=job.id, timing=timing, device_name=job.device_name))


def _train(job: Job, trainer: Trainer, channel: Channel) -> None:
    def report(epoch: Epoch) -> None:
        if epoch.number > job.epochs_recorded:
            channel.send(EpochFinished(job=job.id, epoch=epoch, device_name=job.device_name))

    curve = restore_checkpoint(job.checkpoint, trainer)
    for epoch in curve:
        # Who ran beside an epoch of an earlier process is not known, so its time is not used.
        report(epoch.model_copy(update={"is_steady": False}))
    for number in range(len(curve) + 1, (job.last_epoch or job.epochs) + 1):
        curve.append(trainer.run_epoch(number))
        if number == job.epochs and job.score_index:
            score = trainer.score(pickle.loads(job.score_index.read_bytes()))
            curve[-1] = curve[-1].model_copy(update={"score": score})
        if number == job.epochs and job.save_weights_to:
            state = {name: tensor.cpu() for name, tensor in trainer.model.state_dict().items()}
            save_tensors(job.save_weights_to, state)
        save_checkpoint(job.checkpoint, trainer, curve)
        report(curve[-1])
        print(_log_line(curve[-1], job), file=sys.stderr)


def _log_line(epoch: Epoch, job: Job) -> str:
    figures = epoch.model_dump(exclude={"score"}) | {"seed": job.seed}
    return " ".join(f"{name}={value}" for name, value in figures.items())
