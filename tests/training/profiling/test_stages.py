from types import SimpleNamespace

import pytest

from sweeper.config.loading import LoadCost
from sweeper.training.profiling import stages


@pytest.mark.parametrize(("overrun", "expected"), [(1, 4), (7, 2.5)])
def test_slow_samples_are_not_judged_by_one_mosaic(monkeypatch, overrun, expected):
    decoded = []

    def one_sample(index):
        decoded.append(4 if index % 2 else 1)
        return SimpleNamespace(cost=LoadCost(samples=1, frames_decoded=decoded[-1]))

    monkeypatch.setattr(stages, "time", SimpleNamespace(perf_counter=lambda: 0.125 * sum(decoded)))
    _, cost = stages.sample_costs(SimpleNamespace(one_sample=one_sample), 0.625, overrun)
    assert cost.frames_decoded / cost.samples == expected
