import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from sweeper.system.processes import adopt_orphans
from sweeper.tracking.uri import LOCAL_ENVIRONMENT
from tests.support import warm

# No download, no GPU, and nothing from the user's caches or MLflow settings.
_CACHE = tempfile.TemporaryDirectory(prefix="sweeper-test-cache-")
os.environ.update(
    LOCAL_ENVIRONMENT,
    HF_HUB_OFFLINE="1",
    HF_HOME=_CACHE.name,
    TORCH_HOME=_CACHE.name,
    XDG_CACHE_HOME=_CACHE.name,
    OMP_NUM_THREADS="1",  # on tiny models more threads only wait for each other
    OMP_WAIT_POLICY="passive",  # a trial's threads must not spin while another test has their core
)
if not os.environ.get("SWEEPER_TEST_GPU"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ.pop("MLFLOW_TRACKING_URI", None)
adopt_orphans()  # so that a process which a sweep leaves behind shows up as our child
warm.install()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """Keeps the tests that share a module's fixture on one worker, so that it is made once."""
    for item in items:
        definitions = item._fixtureinfo.name2fixturedefs.values()
        if any(found[-1].scope == "module" for found in definitions):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SWEEPER_TEST_DATA"):
        pytest.skip("SWEEPER_TEST_DATA does not point at the real data sets")
    return Path(os.environ["SWEEPER_TEST_DATA"])
