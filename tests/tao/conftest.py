import json

import pytest


@pytest.fixture(autouse=True)
def mounted(tmp_path, monkeypatch):
    """The folder that TAO's container sees as /data."""
    (home := tmp_path / "home").mkdir()
    (data := tmp_path / "host").mkdir()
    mounts = {"Mounts": [{"source": str(data), "destination": "/data"}]}
    (home / ".tao_mounts.json").write_text(json.dumps(mounts))
    monkeypatch.setenv("HOME", str(home))
    return data
