import io

import pytest
from rich.console import Console

from sweeper.cli.terminal import text_table, wrapped

HEADINGS = ("Frames", "Change", "Pace", "Trials")
ROW = (
    "8",
    "-0.033 (-0.186 to +0.119)",
    "no clear change (10% less to 50% more time)",
    "4 finished",
)


@pytest.mark.parametrize("width", [50, 80, 200])
def test_a_narrow_terminal_loses_no_word_of_a_table(width):
    Console(file=(text := io.StringIO()), width=width).print(text_table(HEADINGS, [ROW], width))
    assert sorted(text.getvalue().split()) == sorted(" ".join(HEADINGS + ROW).split())


def test_wrapping_keeps_a_command_together_and_sets_lines_in_under_their_bullet():
    assert wrapped("! It is short. `sweeper resume --budget 1h` adds time.", 32) == [
        "! It is short.",
        "  `sweeper resume --budget 1h`",
        "  adds time.",
    ]


def test_wrapping_counts_columns_and_not_characters():
    assert wrapped("猫" * 7, 10) == ["猫" * 5, "猫" * 2]
