"""Probes and waits on a simulated GPU that runs behind its host, against what really happened."""

import pytest

from sweeper.training.profiling.throughput import measure_throughput
from sweeper.training.profiling.timing import probe, time_pass
from tests.support.async_gpu import AsyncGpu, Costs

IMAGES, VIDEOS = Costs(sample_s=0.002, step_s=0.02), Costs(sample_s=0.05, step_s=0.15)
NEARLY_FED = Costs(sample_s=0.00066, step_s=0.02)  # one worker leaves the GPU idle about 5%
SHORT_PROBE_S = 0.5  # as in a sweep of three minutes


def steady_epoch(gpu, trainer):
    """What an epoch is once kernels are chosen and each kept worker has loaded a batch."""
    trainer.warm_up()
    list(trainer.train_loader.batches(1, count=max(1, trainer.knobs["workers"])))
    return gpu.watch(lambda: trainer.run_epoch(2, validates=False))


def compare(monkeypatch, costs, samples, **knobs):
    gpu = AsyncGpu(monkeypatch, costs)
    trainer = gpu.trainer(samples, **knobs)
    trainer.warm_up()
    probed, truth = probe(trainer, 0, SHORT_PROBE_S), steady_epoch(gpu, trainer)
    assert probed.epoch_time_s == pytest.approx(truth.total_s, rel=0.1)
    assert probed.data_wait_fraction == pytest.approx(truth.idle_share, abs=0.05)
    epoch = truth.result
    assert epoch.train_time_s == pytest.approx(truth.total_s)
    assert epoch.data_wait_s / epoch.train_time_s == pytest.approx(truth.idle_share, abs=0.05)
    return truth


@pytest.mark.parametrize("workers", [0, 1, 2, 4, 8, 16])
@pytest.mark.parametrize("samples", [200, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("costs", [IMAGES, VIDEOS], ids=["images", "videos"])
def test_a_probe_gives_the_steady_epoch_and_its_idle_time(monkeypatch, costs, samples, workers):
    compare(monkeypatch, costs, samples, workers=workers)


@pytest.mark.parametrize("samples", [200, 3000])
def test_workers_that_are_not_kept_are_paid_for_in_each_epoch(monkeypatch, samples):
    truth = compare(monkeypatch, IMAGES, samples, workers=16, persistent_workers=False)
    assert truth.idle_share * truth.total_s > 16 * IMAGES.fork_s


def test_a_short_last_batch_does_not_stand_for_the_whole_one(monkeypatch):
    compare(monkeypatch, Costs(sample_s=0.001, step_s=0.3), 34, workers=0)


def test_a_gpu_that_is_seldom_idle_is_not_said_to_be_starved(monkeypatch):
    assert 0.03 < compare(monkeypatch, NEARLY_FED, 5000, workers=1).idle_share < 0.1


def test_a_probe_too_short_to_outlast_the_queue_still_sees_a_starved_loader(monkeypatch):
    compare(monkeypatch, Costs(sample_s=0.3, step_s=0.1), 3000, workers=8)


def test_measuring_the_wait_does_not_make_the_host_wait(monkeypatch):
    gpu = AsyncGpu(monkeypatch, IMAGES)
    trainer = gpu.trainer(40 * 32, workers=8)
    trainer.warm_up()
    gpu.waits = 0
    trainer.run_epoch(1, validates=False)
    assert gpu.waits == 1  # at the end


@pytest.mark.parametrize("measure_s", [2, 100])
def test_a_timing_and_scale_agree_with_the_epoch(monkeypatch, measure_s):
    gpu = AsyncGpu(monkeypatch, IMAGES if measure_s < 100 else Costs(0.02, 0.2))
    trainer = gpu.trainer(3000, workers=2)
    trainer.warm_up()
    timed, scaled = time_pass(trainer, 0, measure_s), measure_throughput(trainer, 0, measure_s / 2)
    truth = steady_epoch(gpu, trainer)
    assert timed.is_whole_pass == (measure_s == 100)
    for time_s, wait in (
        (timed.epoch_time_s, timed.data_wait_fraction),
        (scaled.epoch_times_s[-1], scaled.data_wait_fraction),
    ):
        assert time_s == pytest.approx(truth.total_s, rel=0.1)
        assert wait == pytest.approx(truth.idle_share, abs=0.05)
