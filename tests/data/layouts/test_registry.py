"""Choosing a layout, and stopping at files that none has read."""

import re
import shlex

import pytest

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOptions
from sweeper.data.index import DataRequest
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, NoLayoutError, Registry
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data
from tests.support import image_sets
from tests.support.image_sets import picture, write

NAMES = [f"{label}/{label[0]}{at}x.jpg" for label in ("cat", "dog") for at in range(4)]
LAYOUT = """
from sweeper.data.layouts.registry import Layout
LAYOUT = Layout(
    "{0}", "{0} files", "a .{0} file", lambda folder: folder.with_suffix(".{0}") or None,
    lambda folder, files, notes: files[0].path.read_text(),
)
"""


def read(path, *options):
    return image_sets.read("image_classification", path, *options)


@pytest.fixture
def photos(tmp_path):
    for name in NAMES:
        picture(tmp_path / name)
    return tmp_path


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Reads with a package of two layouts, each of which is one new file."""
    for name in ("one", "two"):
        write(tmp_path / f"code/{tmp_path.name}/{name}.py", LAYOUT.format(name))
    monkeypatch.syspath_prepend(tmp_path / "code")
    registry = Registry(tmp_path.name, lambda a, b: None if a == b else f"{a} or {b}")

    def choose(files, **options):
        for name, text in ({"other": ""} | files).items():
            write(tmp_path / "data" / name, text)
        folder = DataFolder(DataRequest(tmp_path / "data", options=DataOptions(options)))
        layout, content = registry.read(folder, Notes("item"))
        return layout.name, content

    return choose


def test_the_layout_that_recognises_the_folder_reads_it(choose):
    with pytest.raises(NoLayoutError, match="one files, two files"):
        choose({})
    assert choose({"a.two": "cat"}) == ("two", "cat")
    with pytest.raises(BadInputError, match=r"It expects a \.one file"):
        choose({}, layout="one")
    assert choose({"a.one": "cat"}) == ("one", "cat")


def test_two_readings_that_disagree_stop_until_one_is_chosen(choose):
    with pytest.raises(BadInputError, match=r"a\.two.*cat or dog.*layout=one or layout=two"):
        choose({"a.one": "cat", "a.two": "dog"})
    assert choose({}, layout="two") == ("two", "dog")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("meta/species.csv", "\n".join(f"{name};kind{at % 3};7" for at, name in enumerate(NAMES))),
        ("meta/parts.dat.txt", "\n".join(f"{it[4:]} {at % 2}" for at, it in enumerate(NAMES))),
        ("holdout.json", {"held": NAMES[:2], "rest": NAMES[2:]}),
        ("which.tsv", "\n".join(f"{name}\tval" for name in NAMES[::4])),
        ("meta/train_test_split.dat.csv", "1 0\n2 1\n"),
        ("setid.mat", "binary"),
    ],
)
def test_a_list_that_nothing_reads_stops_the_run_and_its_option_settles_it(photos, name, content):
    write(photos / name, content)
    with pytest.raises(BadInputError, match=f"{name} in .* looks like labels or a split") as error:
        read(photos)
    (option,) = shlex.split(re.search(r"--data-option (skip_files=.*)\.$", str(error.value))[1])
    assert read(photos, option).classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("LICENSE.txt", "\n".join(f"{name} CC-BY by somebody" for name in NAMES)),
        ("md5sums.txt", "\n".join(f"0a{at}f  {name}" for at, name in enumerate(NAMES))),
        ("labels.txt", "cat\ndog\n"),
        ("all.txt", "\n".join(NAMES)),
        ("numbered.txt", "\n".join(f"{at} {name}" for at, name in enumerate(NAMES))),
        ("meta/facts.csv", "\n".join(f"{name[4:]},{name[:3]},640,480" for name in NAMES)),
        ("cat/c1x.json", {"photographer": "unknown"}),
    ],
)
def test_a_file_that_says_nothing_new_does_not(photos, name, content):
    before = read(photos).fingerprint()
    write(photos / name, content)
    assert read(photos).fingerprint() == before


def test_a_stored_sweep_is_read_as_it_was_whatever_is_recognised_now(photos):
    stored = read(photos)
    write(photos / "list.csv", "path,label\n" + "\n".join(f"{it},k{it[5]}" for it in NAMES))
    write(photos / "splits.mat", "binary")
    task, manifest = load_task("image_classification"), stored.manifest()
    again = read_data(task, photos, 0, lambda *_: None, {}, manifest, stored.fingerprint())
    assert again.manifest() == manifest


def test_an_option_names_a_lists_columns(photos):
    rows = (f"{name},{name[:3]},other{at % 2}" for at, name in enumerate(NAMES))
    write(photos / "list.csv", "Photo Name,Species,label\n" + "\n".join(rows))
    assert read(photos, "columns=path:photo name,label:species").classes == ["cat", "dog"]
    with pytest.raises(BadInputError, match=r"unknown column 'lable'\. Did you mean 'label'"):
        read(photos, "columns=lable:species")
