"""What each kind of job does with sweeper's own loop, once its process is set up."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from sweeper.base.record import updated
from sweeper.config.knobs import format_knobs
from sweeper.data.cache.reader import PixelReader
from sweeper.data.stored_index import load_index
from sweeper.state.events import Epoch, EpochFinished, JobTimed
from sweeper.training.cache_plan import CachePlan, Filling
from sweeper.training.checkpoint import (
    restore_checkpoint,
    save_checkpoint,
    save_tensors,
    time_saving,
)
from sweeper.training.first_steps import take_first_steps
from sweeper.training.loop import DivergedError, Trainer
from sweeper.training.process_group import ProcessGroup
from sweeper.training.profiling.held_ram import with_loaders
from sweeper.training.profiling.profiler import Profiler
from sweeper.training.profiling.stages import sample_costs
from sweeper.training.profiling.throughput import measure_throughput
from sweeper.training.profiling.timing import probe, time_pass, time_steps
from sweeper.training.registry import load_task
from sweeper.worker.channel import Channel, Heartbeat
from sweeper.worker.job import Job

_MISS_TRIAL_S = 0.03
_FILLING_SHARE = 1 / 3  # of a timing's time; the pass itself was planned to need the rest


def do_work(job: Job, channel: Channel, process_group: ProcessGroup) -> None:
    """Does one rank's part of a job, and sends its results to the supervisor."""
    if process_group.is_rank_zero:
        print(f"--- {job.kind} on {job.place}: {format_knobs(job.knobs)}")
    work = _Work(job, channel, process_group)
    if job.kind in ("train", "retrain"):
        work.train()
    elif job.kind in ("profile", "pace"):
        work.diagnose()
    elif job.kind == "throughput":
        work.throughput()
    elif job.kind == "check":
        work.check()
    else:
        work.time()


class _Work:
    """A method for each kind of job. Every rank runs it, and only rank 0 saves and reports."""

    def __init__(self, job: Job, channel: Channel, process_group: ProcessGroup) -> None:
        self._job, self._channel, self._process_group = job, channel, process_group
        self._beat = Heartbeat(job.id, channel, process_group.is_rank_zero)
        self._cores = job.cores_per_rank
        started = time.perf_counter()
        assert job.data_index is not None
        self._task, self._data = load_task(job.task), load_index(job.data_index)
        self._cache_plan = CachePlan(self._task, self._data, job.knobs, job.cache, self._cores)
        self._startup_s, self._compile_s = time.perf_counter() - started, 0.0

    def train(self) -> None:
        with self._cache_plan.filling(self._beat) as filling:
            self._train(filling)

    def _train(self, filling: Filling) -> None:
        job, trainer = self._job, self._trainer(filling.reader, is_probe=False)
        curve = restore_checkpoint(job.checkpoint, trainer)
        for epoch in curve:
            # Who ran beside an epoch of an earlier process is not known, so its time is not used.
            self._report(updated(epoch, is_steady=False))
        compile_s = self._compile_s
        for number in range(len(curve) + 1, job.stop_epoch + 1):
            validates = job.validated_epochs is None or number in job.validated_epochs
            is_disturbed = any(self._process_group.gather(filling.is_busy()))
            epoch = trainer.run_epoch(number, validates)
            is_steady = epoch.is_steady and not is_disturbed
            curve.append(updated(epoch, is_steady=is_steady, compile_s=compile_s))
            compile_s = 0.0  # it was spent before the first epoch only
            if number == job.epochs and job.wants_score and job.score_index:
                score = trainer.score(load_index(job.score_index))
                if not math.isfinite(score.metric):
                    raise DivergedError(f"the score stopped being finite in epoch {number}")
                curve[-1] = updated(curve[-1], score=score)
            if self._process_group.is_rank_zero:
                self._save_epoch(trainer, curve)
            self._process_group.wait()  # or the others' next epoch would be charged with the saving

    def _save_epoch(self, trainer: Trainer, curve: list[Epoch]) -> None:
        job = self._job
        if len(curve) == job.epochs and job.save_weights_to:
            state = {name: tensor.cpu() for name, tensor in trainer.model.state_dict().items()}
            save_tensors(job.save_weights_to, state)
        save_checkpoint(job.checkpoint, trainer, curve)
        self._report(curve[-1])
        fields = curve[-1].model_dump(exclude={"score", "split", "groups"}) | {"seed": job.seed}
        print(*(f"{name}={value}" for name, value in fields.items()), file=sys.stderr)

    def time(self) -> None:
        job, cache_plan = self._job, self._cache_plan
        ready_at = time.perf_counter() - self._startup_s
        with self._filling():
            if job.is_whole_pass:
                cache_plan.fill_if_quick(self._beat, _FILLING_SHARE * job.measure_s)
            reader, forecast = cache_plan.probe_reader(self._beat, job.scratch)
        # A whole pass is the real thing only if it reads what training would.
        is_real = forecast.is_all_in_ram if forecast else not reader.cold_share
        trainer = self._trainer(cache_plan.reader() if is_real and job.is_whole_pass else reader)
        measure = probe if job.kind == "probe" else time_pass if job.is_whole_pass else time_steps
        timing = measure(trainer, self._startup_s, job.measure_s)
        if job.checks_memory and (workers := int(job.knobs["workers"])):
            # Validation's workers add to the peak, and a trial with shared scores runs no epoch.
            trainer.validate(most_batches=workers)
        if not self._process_group.is_rank_zero:
            return
        is_whole = timing.is_whole_pass and is_real
        timing = updated(timing, cache=forecast, compile_s=self._compile_s, is_whole_pass=is_whole)
        if forecast and job.kind == "probe":
            reader.miss_share = 1.0
            _, cost = sample_costs(trainer.train_loader, _MISS_TRIAL_S)
            samples = trainer.train_loader.sample_count
            timing = updated(timing, uncached_load_s=cost.total_s / cost.samples * samples)
        if job.times_saving:
            # A cluster's node may not see the sweep's folder.
            folder = job.checkpoint.parent if job.checkpoint.parent.is_dir() else job.scratch
            with self._beat.doing("building"):
                timing = updated(timing, save_s=time_saving(folder, trainer))
        timing = updated(timing, measuring_s=time.perf_counter() - ready_at - timing.startup_s)
        print(timing)
        self._channel.send(JobTimed(job=job.id, timing=timing, device_name=job.device_name))

    def diagnose(self) -> None:
        job, cache_plan = self._job, self._cache_plan
        with self._filling():
            reader, forecast = cache_plan.probe_reader(self._beat, job.scratch)
        together = self._beat.doing("together")
        trainer = self._trainer(reader)
        profiler = Profiler(trainer, reader, self._cores, job.measure_s, together)
        if job.kind == "profile":
            profile = profiler.profile(cache_plan)
            self._channel.send(updated(profile, ram=with_loaders(profile.ram, trainer, cache_plan)))
            pace = profiler.pace_after(profile)
        else:
            pace = profiler.pace(job.warm_samples)
        self._channel.send(updated(pace, cache=forecast, compile_s=self._compile_s))

    def throughput(self) -> None:
        job = self._job
        with self._filling():
            reader, _ = self._cache_plan.probe_reader(self._beat, job.scratch)
        trainer = self._trainer(reader)
        found = measure_throughput(trainer, self._startup_s, job.measure_s)
        if self._process_group.is_rank_zero:
            self._channel.send(found)

    def check(self) -> None:
        take_first_steps(lambda: self._trainer(None), self._job.complaint)

    @contextmanager
    def _filling(self) -> Iterator[None]:
        """The ranks fill the one cache together, each taking what no other has begun."""
        with self._beat.doing("filling") if self._job.knobs["cache"] else nullcontext():
            yield
            self._process_group.wait()

    def _trainer(self, reader: PixelReader | None, is_probe: bool = True) -> Trainer:
        job, started = self._job, time.perf_counter()
        with self._beat.doing("building"):
            trainer = Trainer(
                self._task,
                self._data,
                job.knobs,
                epochs=job.epochs,
                seed=job.seed,
                device=job.device,
                weights=job.weights,
                beat=self._beat,
                reader=reader,
                is_probe=is_probe,
                process_group=self._process_group,
            )
        if job.knobs["compile"]:
            with self._beat.doing("compiling"):
                self._compile_s = trainer.compile()
        if is_probe and job.kind != "check":
            with self._beat.doing("building"):
                trainer.warm_up()
        self._startup_s += time.perf_counter() - started
        return trainer

    def _report(self, epoch: Epoch) -> None:
        job = self._job
        if self._process_group.is_rank_zero and epoch.number > job.epochs_recorded:
            self._channel.send(EpochFinished(job=job.id, epoch=epoch, device_name=job.device_name))
