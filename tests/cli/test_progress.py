"""What a sweep shows in the terminal, while it runs and at its end."""

import os
import pty
import re
from contextlib import suppress
from types import SimpleNamespace

import pytest

from sweeper.cli.progress import progress_on
from sweeper.cli.terminal import Terminal, _Stream, terminal
from sweeper.cli.views.sweep import print_outcome
from sweeper.results.sweep import Sweep
from sweeper.store.folder import SweepFolder
from sweeper.worker.job import Progress
from tests.support.made_up import listed_sweep
from tests.support.simulation import Simulation, Truth


def test_a_terminal_shows_budget_trials_and_front_and_users_text_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sweeper.cli.progress._REDRAW_INTERVAL_S", -1)
    sweep = Simulation('{size: [1, 2, 9], backbone: ["[red]x\\e[2J"]}')
    state = sweep.run(until_s=15)
    reader, writer = pty.openpty()
    stream = _Stream(writer)
    out = Terminal(stream, stream, as_json=False)
    with progress_on(out) as progress:
        progress.still_running(
            state, 3585, dict.fromkeys(state.jobs, Progress(job=0, pid=0, share=0.5))
        )
    print_outcome(out, Sweep(SweepFolder(tmp_path), state), with_all=True)
    os.close(writer)
    stream.finish(patience_s=0)
    shown = b""
    with suppress(OSError):  # a terminal's way of saying that it was closed
        while chunk := os.read(reader, 4096):
            shown += chunk
    text = shown.decode()
    assert "59m45s of 1h left" in text
    assert re.search(r"trial \d: epoch \d/3 50%", text)
    assert "Front so far" in text
    assert "[red]x\\x1b[2J" in text
    assert "\x1b[2J" not in text


@pytest.mark.parametrize(("best_at", "would_gain"), [(1, False), (28, True)])
def test_the_end_advises_more_time_while_the_front_grows(tmp_path, capfd, best_at, would_gain):
    trials = [{"size": it} for it in range(1, 31)]
    simulation = listed_sweep(
        trials, lambda it: Truth(5, 0.9 if it["size"] == best_at else 0.5), "{size: [1, 2]}"
    )
    with terminal(as_json=False) as out:
        print_outcome(out, Sweep(SweepFolder(tmp_path), simulation.state))
    text = capfd.readouterr().out
    assert ("Search longer:" in text) is would_gain
    assert (f"sweeper resume {tmp_path} --budget" in text) is would_gain


def test_a_log_hears_of_a_slow_step_within_a_minute(capfd, monkeypatch):
    state, now = Simulation("{size: [1, 2, 9]}").run(until_s=15), [0.0]
    monkeypatch.setattr("sweeper.cli.progress.time", SimpleNamespace(monotonic=lambda: now[0]))
    with terminal(as_json=False) as out, progress_on(out) as progress:
        for now[0] in (30, 61):
            progress.still_running(state, 3600 - now[0], {})
    shown = "".join(capfd.readouterr())
    assert "58m59s of 1h left" in shown and "59m30s" not in shown
