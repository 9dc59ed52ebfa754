"""The reference leaves nothing out, and its defaults are the code's."""

import re

import pytest

from sweeper.config.sweep_file import KEYS
from sweeper.training.registry import load_task, task_names
from tests.docs.manual import CLI, PAGES, ROOT

KINDS = {
    "action_recognition": "videos",
    "image_classification": "images",
    "object_detection": "boxes",
    "segmentation": "masks",
}


def section(heading):
    sections = (ROOT / "docs" / "reference.md").read_text("utf-8").split("\n## ")
    return next(it for it in sections if it.startswith(f"{heading}\n"))


def stated_defaults(text):
    """From rows such as | `a`, `b` | 1, `none` |. The last row for a knob stands."""
    found = {}
    for names, cell in re.findall(r"^\| (`[^|]+`) \| ([^|]+) \|", text, re.MULTILINE):
        names, values = (it.replace("`", "").split(", ") for it in (names, cell))
        found |= zip(names, values * len(names), strict=False)
    return found


@pytest.mark.parametrize("name", task_names())
def test_every_knob_is_listed_with_its_default(name):
    task, (common, *sections) = load_task(name), section("Knobs").split("\n### ")
    own = next(it for it in sections if it.startswith(name))
    stated = stated_defaults(common + own)
    knobs = {it: knob for it, knob in task.all_knobs.items() if it != "clips_per_video"}  # by data
    assert {it: knob.parse(stated[it]) for it, knob in knobs.items()} == {
        it: knob.default for it, knob in knobs.items()
    }


@pytest.mark.parametrize("name", task_names())
def test_every_data_option_is_described(name):
    text = section("Data")
    assert [it.name for it in load_task(name).data_options if f"`{it.name}`" not in text] == []


@pytest.mark.parametrize("name", task_names())
def test_the_table_of_layouts_has_just_those_of_each_task(name):
    kind = KINDS[name]
    page = (ROOT / "docs" / "data.md").read_text("utf-8")
    rows = re.findall(r"^\| ([\w, ]+) \| [^|]+ \| `([\w-]+)` \|", page, re.MULTILINE)
    (option,) = (it for it in load_task(name).data_options if it.name == "layout")
    assert {layout for kinds, layout in rows if kind in kinds.lower()} == set(option.choices)


def test_every_key_of_a_sweep_file_is_described():
    text = section("Sweep files") + section("Commands of your own")
    assert [key for key in KEYS if not re.search(rf"(`|^){key}[`:]", text, re.MULTILINE)] == []


def test_every_command_is_listed_and_every_option_mentioned():
    listed, manual = section("Commands"), "".join(it.read_text("utf-8") for it in PAGES)
    assert [name for name in CLI.commands if not re.search(rf"`{name}\b", listed)] == []
    commands = [*CLI.commands.values(), *CLI.commands["tao"].commands.values()]
    options = {it.opts[0] for command in commands for it in command.params}
    assert [it for it in options if it.startswith("-") and it not in manual] == []
