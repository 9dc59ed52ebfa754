"""Real measurements of cases in which one stage is many times slower than all others."""

from contextlib import nullcontext

import pytest

from sweeper.config.loading import bottleneck_of
from sweeper.config.options import CacheSettings
from sweeper.data.index import DataRequest
from sweeper.tools.diagnose.findings import bottleneck
from sweeper.training.cache_plan import CachePlan
from sweeper.training.loop import Trainer
from sweeper.training.profiling.profiler import Profiler
from sweeper.training.registry import load_task
from sweeper.workload.cache import cache_access
from sweeper.workload.loop_runner import default_values
from tests.support.bottlenecks import CASES


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("expected", CASES)
def test_both_the_diagnosis_and_a_plain_epoch_name_the_bottleneck(expected, tmp_path):
    case = CASES[expected]
    task = load_task(case.task)
    data = task.read_data(DataRequest(case.write_data(tmp_path / "data")))
    knobs = default_values(task, data) | case.knobs
    cache_plan = CachePlan(
        task, data, knobs, cache_access(CacheSettings(folder=tmp_path), None), cores=2
    )
    reader, _ = cache_plan.probe_reader(lambda _: None, tmp_path)

    def trainer(reader):
        return Trainer(task, data, knobs, epochs=2, seed=0, reader=reader)

    profiler = Profiler(trainer(reader), reader, cores=2, measure_s=0.6, together=nullcontext())
    pace = profiler.pace_after(profile := profiler.profile(cache_plan))
    assert bottleneck(profile, pace) == expected

    cache_plan.fill(lambda _: None)
    plain = trainer(cache_plan.reader())
    list(plain.steps(1, only_ends=True))  # so that the epoch does not wait for workers to start
    plain.validate(most_batches=1)
    epoch = plain.run_epoch(1)
    assert (
        bottleneck_of(epoch.split, knobs["workers"], epoch.val_time_s / epoch.train_time_s)
        == expected
    )
