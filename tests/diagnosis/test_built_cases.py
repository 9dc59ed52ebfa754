"""Real measurements of cases in which one stage is many times slower than all others."""

from contextlib import nullcontext

import pytest

from sweeper.core.loading import CacheSettings, bottleneck_of
from sweeper.data.index import DataRequest
from sweeper.diagnosis.verdict import bottleneck
from sweeper.sweep.cache import cache_access
from sweeper.sweep.space import default_values
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task
from sweeper.training.supply import Supply
from sweeper.training.survey import Surveyor
from tests.support.bottlenecks import CASES


@pytest.mark.slow
@pytest.mark.parametrize("expected", CASES)
def test_both_the_diagnosis_and_a_plain_epoch_name_the_bottleneck(expected, tmp_path):
    case = CASES[expected]
    task = load_task(case.task)
    data = task.read_data(DataRequest(case.write_data(tmp_path / "data")))
    knobs = default_values(task, data) | case.knobs
    supply = Supply(task, data, knobs, cache_access(CacheSettings(folder=tmp_path), None), cores=2)
    reader, _ = supply.rehearsal(lambda _: None, tmp_path)

    def trainer(reader):
        return Trainer(task, data, knobs, epochs=2, seed=0, reader=reader)

    surveyor = Surveyor(trainer(reader), reader, cores=2, measure_s=0.6, together=nullcontext())
    pace = surveyor.pace_after(survey := surveyor.survey(supply))
    assert bottleneck(survey, pace) == expected

    supply.fill(lambda _: None)
    plain = trainer(supply.reader())
    list(plain.steps(1, only_ends=True))  # so that the epoch does not wait for workers to start
    plain.validate(most_batches=1)
    epoch = plain.run_epoch(1)
    assert (
        bottleneck_of(epoch.split, knobs["workers"], epoch.val_time_s / epoch.train_time_s)
        == expected
    )
