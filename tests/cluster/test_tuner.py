import pytest

from sweeper.state.events import EpochFinished, JobEnded
from tests.support import warm
from tests.support.commands import REAL_RAY, TOY, assert_nothing_left, events_of, sets, sweeper_json

# As when Ray's memory monitor strikes: an error leaves Tune's own loop.
TUNE_FAILS = """
import sweeper.cli
from sweeper.cluster import local

def patch(usual=local.patch_ray):
    from ray.tune.execution.tune_controller import TuneController
    usual()
    step, failures = TuneController.step, []

    def failing(self):
        step(self)
        reports = "".join(it.last_result.get("reports", "") for it in self._trials)
        if not failures and '"number":3' in reports:
            failures.append(1)
            raise RuntimeError("Caught unexpected exception")

    TuneController.step = failing

local.patch_ray = patch
sweeper.cli.main()
"""


@pytest.mark.slow
def test_a_new_tuner_goes_on_where_one_has_failed(tmp_path):
    result = sweeper_json(
        *("run", TOY, "--out", "sweep", "--epochs", 12, "--fresh-seeds", 0, *sets(sample_ms=5)),
        cwd=tmp_path,
        launcher=[*warm.PYTHON, "-c", TUNE_FAILS],
        env=REAL_RAY,
    )
    folder = tmp_path / "sweep"
    assert (result["state"], result["trials"][0]["status"]) == ("finished", "complete")
    causes = [it.cause for it in events_of(folder, JobEnded) if it.cause]
    assert causes == ["Ray Tune failed (Caught unexpected exception)"]
    assert [it.epoch.number for it in events_of(folder, EpochFinished)] == list(range(1, 13))
    assert_nothing_left()
