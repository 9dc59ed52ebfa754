"""What a job does before it times a GPU's steps."""

from types import SimpleNamespace

import pytest
import torch

from sweeper.config.options import CacheSettings
from sweeper.state.events import JobTimed
from sweeper.training.process_group import ALONE, ProcessGroup
from sweeper.worker import work
from sweeper.worker.job import Job
from sweeper.workload.cache import cache_access
from sweeper.workload.data import save_for_jobs
from tests.support.async_gpu import AsyncGpu, Costs

COSTS = Costs(sample_s=0.002, step_s=0.02, jitter=0)


@pytest.mark.parametrize("kind", ["probe", "timing"])
def test_a_job_pays_for_the_first_steps_in_its_start_up(monkeypatch, tmp_path, kind):
    gpu = AsyncGpu(monkeypatch, COSTS)
    trainer = gpu.trainer(200, workers=0)
    monkeypatch.setattr(work, "load_task", lambda _: trainer._task)
    monkeypatch.setattr(work, "Trainer", lambda *_, **__: trainer)  # on the simulated GPU
    job = Job(
        id=0,
        kind=kind,
        task="simulated",
        data_index=save_for_jobs(trainer.data, tmp_path),
        knobs=trainer.knobs,
        epochs=3,
        seed=0,
        device="cpu",
        device_name="cpu",
        cores=[0],
        threads=1,
        ram_share_bytes=2**33,
        checkpoint=tmp_path / "checkpoint.pt",
        log=tmp_path / "log",
        scratch=tmp_path,
        cache=cache_access(CacheSettings(), None),
        measure_s=0.3,
    )
    sent = []
    work.do_work(job, SimpleNamespace(send=sent.append), ALONE)
    [timing] = [message.timing for message in sent if isinstance(message, JobTimed)]
    epoch = gpu.watch(lambda: trainer.run_epoch(2, validates=False))
    assert timing.startup_s >= COSTS.first_step_s + COSTS.new_shape_s
    assert timing.epoch_time_s == pytest.approx(epoch.total_s, rel=0.1)


def test_a_rank_whose_last_batch_is_larger_warms_up_no_batch_of_one(monkeypatch):
    """Three samples are left for two ranks, and batch norm needs two: the first takes them all."""
    trainer = AsyncGpu(monkeypatch, COSTS).trainer(7, workers=0, batch_size=2)
    trainer.process_group, sizes = ProcessGroup(0, 2), []
    trainer.train_loader = trainer.new_loader("train")
    trainer.model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    trainer.warm_up()
    assert sizes == [2, 3, 2]


def test_copies_of_one_sample_do_not_move_the_weights(monkeypatch):
    trainer = AsyncGpu(monkeypatch, COSTS).trainer(64, workers=0, optimizer="sgd", lr=0.1)
    before = trainer.model.weight.detach().clone()
    trainer.warm_up()
    assert torch.allclose(trainer.model.weight, before, rtol=1e-3)  # but for their decay
