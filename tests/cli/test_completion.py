"""Tab in a real bash, on a terminal, with the script that `--install-completion` wrote."""

import os
import pty
import select
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import PATIENCE_S

TASKS = ["action_recognition", "image_classification", "object_detection", "segmentation"]
# Ctrl-T prints the line as it then stands, and clears it. Esc * inserts every completion.
SHOW_LINE = r"""bind -x '"\C-t": echo "<<$READLINE_LINE>""<"; READLINE_LINE='"""
TAB, ALL = "\t", "\x1b*"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    for sweep in ("results/monday", "results/tuesday", "elsewhere/old one"):
        (folder / sweep).mkdir(parents=True)
        (folder / sweep / "journal.db").touch()
    (folder / "results" / "mlflow.db").touch()
    (folder / "sweep.yaml").touch()
    return folder


@pytest.fixture(scope="module")
def environment(home):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"HOME": str(home), "PATH": path, "TERM": "dumb", "INPUTRC": os.devnull}


@pytest.fixture(scope="module")
def typed(home, environment):
    """What the line holds after some keys."""
    install = ["bash", "-c", "sweeper --install-completion; exit $?"]
    subprocess.run(install, env=environment, check=True, capture_output=True)
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    bash = subprocess.Popen(
        ["bash", "-i"], cwd=home, env=environment, start_new_session=True, **streams
    )
    os.close(terminal)

    def press(keys, until):
        os.write(keyboard, keys.encode())
        screen = b""
        while until not in screen:
            assert select.select([keyboard], [], [], PATIENCE_S)[0], screen
            screen += os.read(keyboard, 4096)
        return screen.partition(until)[0].decode()

    try:
        press(f'{SHOW_LINE}; PS1="rea""dy"\n', until=b"ready")
        yield lambda keys: press(f"{keys}\x14", until=b"><").rpartition("<<")[2].strip()
    finally:
        bash.kill()
        bash.wait()
        os.close(keyboard)


@pytest.mark.parametrize(
    ("start", "whole"),
    [
        ("reco", "recommend"),
        ("tao ap", "tao apply"),
        ("run ac", "run action_recognition"),
        ("prepare ob", "prepare object_detection"),
        ("run segmentation --stall", "run segmentation --stall-timeout"),
        ("run segmentation --sampler ra", "run segmentation --sampler random"),
        ("recommend --by g", "recommend --by gpu-seconds"),
        ("show results/m", "show results/monday"),
        ("run sw", "run sweep.yaml"),
        ("inspect segmentation --data else", "inspect segmentation --data elsewhere/"),
        ("show else", "show elsewhere/"),
        ("show elsewhere/o", r"show elsewhere/old\ one/"),
    ],
)
def test_tab_completes_a_word(typed, start, whole):
    assert typed(f"sweeper {start}{TAB}") == f"sweeper {whole}"


@pytest.mark.parametrize(
    ("start", "offered"),
    [
        ("run ", TASKS),
        ("run s", ["segmentation", "sweep.yaml"]),
        ("resume ", ["results/monday", "results/tuesday"]),
    ],
)
def test_what_is_offered(typed, start, offered):
    words = shlex.split(typed(f"sweeper {start}{ALL}"))
    assert sorted(words[1 + start.count(" ") :]) == offered


@pytest.mark.parametrize(
    ("shell", "line", "offered"),
    [("zsh", "sweeper run ac", "action_recognition"), ("fish", "sweeper show ", "results/monday")],
)
def test_zsh_and_fish_are_answered_without_a_heavy_import(home, environment, shell, line, offered):
    asked = {
        "_SWEEPER_COMPLETE": f"complete_{shell}",
        "_TYPER_COMPLETE_ARGS": line,
        "_TYPER_COMPLETE_FISH_ACTION": "get-args",
        "PYTHONPROFILEIMPORTTIME": "1",
    }
    done = subprocess.run(
        ["sweeper"], cwd=home, env=environment | asked, check=True, capture_output=True, text=True
    )
    imported = {it.rpartition("|")[2].strip() for it in done.stderr.splitlines()}
    assert offered in done.stdout
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "ray", "optuna", "mlflow"}
