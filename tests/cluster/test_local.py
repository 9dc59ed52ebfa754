import subprocess

import pytest

from sweeper.base.errors import SweeperError
from sweeper.cluster.local import local_ray
from tests.support import warm
from tests.support.commands import REAL_RAY, TOY, assert_nothing_left, finish, start

# Ray's own limit of 30 seconds cannot be set, and no test should load a machine that hard.
RAY_TIMES_OUT = """
import sweeper.cli
from sweeper.cluster import local

def patch(usual=local.patch_ray):
    import ray
    def init(**_):
        raise Exception("The current node timed out during startup. This could happen because")
    usual()
    ray.init = init

local.patch_ray = patch
sweeper.cli.main()
"""


def test_a_ray_that_does_not_start_gives_one_line_and_a_log(tmp_path):
    launcher = [*warm.PYTHON, "-c", RAY_TIMES_OUT]
    process = start(
        "run",
        TOY,
        "--out",
        "sweep",
        cwd=tmp_path,
        env=REAL_RAY,
        launcher=launcher,
        stdout=subprocess.DEVNULL,
    )
    assert "timed out during startup" in finish(process, expect=1).stderr
    assert "Traceback" in (tmp_path / "sweep/logs/ray.log").read_text()
    assert_nothing_left()


def test_too_few_open_files_are_named_before_ray_can_abort(tmp_path, monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda _: (48, 48))
    with pytest.raises(SweeperError, match="ulimit -n"), local_ray(None, tmp_path, tmp_path):
        pass
