import pytest

from sweeper.base.errors import BadInputError
from sweeper.training.registry import load_task

TASK = """\
import sweeper

class Mine(sweeper.DatasetTask):
    datasets = model = loss = lambda self, *_: None

    def {method}(self, *_): ...
"""


@pytest.mark.parametrize(("old", "new"), [("settle", "canonicalise"), ("footage", "media")])
def test_a_method_under_its_former_name_is_refused_and_not_passed_over(tmp_path, old, new):
    for method in (old, new):
        (tmp_path / f"with_{method}.py").write_text(TASK.format(method=method))
    with pytest.raises(BadInputError, match=f"Mine.{old} is now called `{new}`"):
        load_task(f"{tmp_path}/with_{old}.py:Mine")
    assert new in vars(type(load_task(f"{tmp_path}/with_{new}.py:Mine")))
