from typing import get_args

import pytest

from sweeper.script.programs.table import Quantity, known_programs


@pytest.mark.parametrize("program", known_programs().values(), ids=known_programs())
def test_an_entry_names_only_what_is_read(program):
    log = program.log
    groups = {name for pattern in (*log.lines, *log.settings) for name in pattern.groupindex}
    assert groups <= set(get_args(Quantity))
    assert log.recognised_by or not log.lines
    assert all(set(score.pattern.groupindex) == {"metric"} for score in log.scores)
    assert all(score.column for table in program.tables for score in table.scores)
    assert log.rate_of or "samples_per_s" not in groups
