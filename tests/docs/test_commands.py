import shlex
import subprocess
from pathlib import Path

import pytest

from sweeper.config.options import SweepRequest
from sweeper.training.registry import task_names
from sweeper.workload.read_settings import read_settings
from tests.docs.manual import PAGES, commands, name_of, parse
from tests.docs.workplace import add_sweeps, write_workplace
from tests.support.commands import SWEEPER, sweeper

WITH_COMMANDS = [page for page in PAGES if commands(page)]
QUICK = {
    *("inspect", "init", "prepare", "cache", "list", "show", "recommend", "explain", "scale"),
    *("tao show", "tao apply", "tao sweep", "compare", "--install-completion", "--version"),
}


def is_quick(words):
    name, given = parse(words)
    trains = given.get("measure") or (name == "scale" and not given["logs"])
    return name in QUICK and not trains


def output_of(words, folder):
    home = {"HOME": str(folder), "XDG_CACHE_HOME": str(folder / ".cache")}
    options = {"cwd": folder, "env": home, "stderr": subprocess.STDOUT}
    if "--install-completion" not in words:
        return sweeper(*words, **options).stdout
    # The `exit` keeps bash as the parent, which is how the shell to complete for is found.
    script = f"{shlex.join([*SWEEPER, *words])}; exit $?"
    return sweeper(script, launcher=["bash", "-c"], **options).stdout


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=name_of)
def test_every_command_parses_and_its_knobs_exist(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for words in commands(page):
        name, given = parse(words)
        assert words[: len(name.split())] == name.split()
        if len(words) > 1 and words[1] in task_names():
            request = SweepRequest(
                task=words[1],
                assignments=tuple(given.get("assignments") or ()),
                baseline=tuple(given.get("baseline") or ()),
                data_options=tuple(given.get("data_options") or ()),
            )
            assert read_settings(request).task_reference == words[1]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("sweep action_recognition", "No such command"),
        ("tao read spec.txt", "No such command"),
        ("run action_recognition --time 4h", "No such option"),
        ("--complete", "No such option"),
        ("show one two", "unexpected extra argument"),
    ],
)
def test_a_wrong_command_would_be_noticed(line, complaint):
    with pytest.raises(Exception, match=complaint):
        parse(line.split())


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=name_of)
def test_the_quick_commands_run_as_written(page: Path, tmp_path):
    write_workplace(tmp_path)
    add_sweeps(tmp_path)
    for words in filter(is_quick, commands(page)):
        assert output_of(words, tmp_path).strip(), shlex.join(words)
