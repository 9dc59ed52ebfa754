"""Timing a process group in its steady state, for `sweeper scale`."""

import statistics
import time

from sweeper.state.profile import Throughput, steady_s
from sweeper.training.loader import Batch
from sweeper.training.loop import Trainer
from sweeper.training.profiling.timing import first_steps, repeated_passes, validation_s, wait_share

_VAL_SHARE, _SYNC_SHARE = 0.2, 0.4  # of the time that training is measured for
_STEPS_A_TURN = 2


def measure_throughput(trainer: Trainer, startup_s: float, measure_s: float) -> Throughput:
    """Time training, validation and the exchange of gradients. Every rank must call this."""
    group, loader = trainer.process_group, trainer.train_loader
    if len(first_steps(trainer, trainer.steps(epoch=1), group, measure_s / 2)) < len(loader):
        loader.close()  # or the next pass would first wait for what this warm-up had asked for
    passes_s, steps = repeated_passes(trainer, loader, lambda: trainer.steps(1), group, measure_s)
    loader.close()  # or its workers might still be decoding beside those of validation
    val_time_s = max(group.gather(validation_s(trainer, _VAL_SHARE * measure_s)))
    sync_s = len(loader) * _sync_s(trainer, _SYNC_SHARE * measure_s) if group.size > 1 else 0.0
    waiting = statistics.fmean(group.gather(wait_share(steps)))
    return Throughput(
        samples=loader.global_sample_count,
        epoch_times_s=tuple(passes_s),
        is_scaled_up=len(passes_s) == 1,
        val_time_s=val_time_s,
        startup_s=startup_s,
        data_wait_fraction=waiting,
        sync_fraction=min(sync_s / steady_s(passes_s), 1 - waiting),
    )


def _sync_s(trainer: Trainer, measure_s: float) -> float:
    """What exchanging gradients adds to a step, beyond what the backward pass hides.

    By difference, on a batch that is already on the device, in turns so that a drift cancels.
    """
    loader = trainer.train_loader
    batch = trainer.augmented(trainer.transfer(loader.one_sample(0).resized(loader.batch_size)))
    trainer.model.train()
    started, gaps_s = time.perf_counter(), list[float]()
    while not gaps_s or trainer.process_group.agree(time.perf_counter() - started < measure_s):
        together_s = _step_s(trainer, batch)
        with trainer.without_sync():
            gaps_s.append(together_s - _step_s(trainer, batch))
    return max(0.0, statistics.median(gaps_s))


def _step_s(trainer: Trainer, batch: Batch) -> float:
    """The slowest rank's, so that a rank which is simply slower is not taken for the exchange."""
    trainer.process_group.wait()
    started = time.perf_counter()
    for _ in range(_STEPS_A_TURN):
        trainer.train_on(batch)
        trainer.beat()
    trainer.synchronize()
    return max(trainer.process_group.gather(time.perf_counter() - started)) / _STEPS_A_TURN
