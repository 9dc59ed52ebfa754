"""The reference pages leave nothing out, and their defaults are the code's."""

import re

import pytest

from sweeper.config.sweep_file import KEYS
from sweeper.training.registry import load_task, task_names
from tests.docs.manual import CLI, PAGES, ROOT


def text_of(*names):
    return "".join((ROOT / "docs" / name).read_text("utf-8") for name in names)


def stated_defaults(text):
    """From rows such as | `a`, `b` | 1, `none` |. The last row for a knob stands."""
    found = {}
    for names, cell in re.findall(r"^\| (`[^|]+`) \| ([^|]+) \|", text, re.MULTILINE):
        names, values = (it.replace("`", "").split(", ") for it in (names, cell))
        found |= zip(names, values * len(names), strict=False)
    return found


@pytest.mark.parametrize("name", task_names())
def test_every_knob_is_listed_with_its_default(name):
    task, (common, *sections) = load_task(name), text_of("tasks.md").split("\n## ")
    own = next(it for it in sections if it.startswith(name))
    stated = stated_defaults(text_of("sweep-files.md") + common + own)
    knobs = {it: knob for it, knob in task.all_knobs.items() if it != "clips_per_video"}  # by data
    assert {it: knob.parse(stated[it]) for it, knob in knobs.items()} == {
        it: knob.default for it, knob in knobs.items()
    }


@pytest.mark.parametrize("name", task_names())
def test_every_data_option_is_described(name):
    text = text_of("data.md", "data-images.md", "data-videos.md", "tao.md")
    assert [it.name for it in load_task(name).data_options if f"`{it.name}`" not in text] == []


def test_every_key_of_a_sweep_file_is_described():
    text = text_of("sweep-files.md", "own-command.md", "architecture.md")
    assert [key for key in KEYS if not re.search(rf"(`|^){key}[`:]", text, re.MULTILINE)] == []


def test_every_command_is_listed_and_every_option_mentioned():
    listed, manual = text_of("commands.md"), "".join(it.read_text("utf-8") for it in PAGES)
    assert [name for name in CLI.commands if not re.search(rf"`{name}\b", listed)] == []
    commands = [*CLI.commands.values(), *CLI.commands["tao"].commands.values()]
    options = {it.opts[0] for command in commands for it in command.params}
    assert [it for it in options if it.startswith("-") and it not in manual] == []
