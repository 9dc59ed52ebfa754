import pytest
import yaml

from sweeper.config.options import CacheSettings, SweepRequest
from sweeper.config.sweep_file import parse_assignments
from sweeper.tools.train.setup import read_config
from sweeper.workload.read_settings import read_settings
from tests.docs.manual import PAGES, blocks, name_of

SHOWN = [pytest.param(text, id=name_of(page)) for page in PAGES for text in blocks(page, "yaml")]


@pytest.mark.parametrize("text", SHOWN)
def test_every_yaml_block_is_read_by_the_real_reader(text, tmp_path):
    (path := tmp_path / "shown.yaml").write_text(text)
    entries = yaml.safe_load(text)
    knobs = entries.get("knobs", {})
    if knobs and not any(isinstance(it, list | dict) for it in knobs.values()):
        _, config = read_config(path, CacheSettings(), parse_assignments("--set", ()))
        assert config.knobs.keys() == knobs.keys()
    else:
        settings = read_settings(SweepRequest(task=str(path)))
        assert settings.domains.keys() == knobs.keys()
        assert settings.baseline.keys() == entries.get("baseline", {}).keys()
        assert settings.data_options.keys() == entries.get("data_options", {}).keys()
