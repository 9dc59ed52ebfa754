"""examples/slurm, with Slurm played as sbatch(1) and scontrol(1) describe it.

`--signal=B:USR1` reaches the batch shell alone. `scontrol requeue JOB` has the script start from
its beginning, with the same arguments and job ID.
"""

import json
import os
import shlex
import signal
from pathlib import Path

import pytest

from sweeper.state.events import EpochFinished, RunEnded
from tests.support.commands import PROGRAM, SWEEPER, events_of, finish, start, wait_for

SCRIPT = Path(__file__).parents[2] / "examples" / "slurm" / "sweep.sbatch"


def write_program(path, text):
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def submit(tmp_path):
    (programs := tmp_path / "bin").mkdir()
    write_program(programs / "scontrol", 'echo "$@" >> scontrol.log')

    def submit(sweeper, *arguments):
        write_program(programs / "sweeper", sweeper)
        env = {"PATH": f"{programs}:{os.environ['PATH']}", "SLURM_JOB_ID": "42"}
        return start("my sweep", *arguments, launcher=["bash", SCRIPT], cwd=tmp_path, env=env)

    return submit


@pytest.mark.parametrize(
    ("sent", "has_begun", "status", "expected"),
    [
        (signal.SIGUSR1, True, 0, 0),  # it finished just then
        (signal.SIGUSR1, True, 1, 1),
        (signal.SIGUSR1, False, 130, 1),  # it would start from nothing for ever
        (signal.SIGTERM, True, 130, 130),  # scancel
    ],
)
def test_only_a_sweep_that_the_warning_stopped_is_requeued(
    submit, tmp_path, sent, has_begun, status, expected
):
    begin = 'mkdir "$3"; touch "$3/journal.db"' if has_begun else ":"
    job = submit(f"trap 'exit {status}' TERM; {begin}; touch ready; while :; do sleep 0.02; done")
    wait_for((tmp_path / "ready").exists, "the sweep")
    job.send_signal(sent)
    finish(job, expected)
    assert not (tmp_path / "scontrol.log").exists()


@pytest.mark.slow
def test_a_sweep_stops_on_the_warning_and_goes_on_after_the_requeue(submit, tmp_path):
    # Trials with lr=0.9 wait for a file, so the sweep cannot end before the signal.
    held = "while options.lr == 0.9 and not os.path.exists('go'): time.sleep(0.05)"
    command = [*PROGRAM, "--epochs", "{epochs}", "--lr", "{lr}", "--fault", held]
    entries = {
        "command": command,
        "epochs": 3,
        "baseline": {"lr": 0.3},
        "knobs": {"lr": [0.3, 0.9]},
    }
    (tmp_path / "fit.yaml").write_text(json.dumps(entries))
    real = f'exec {shlex.join(SWEEPER)} "$@"', "fit.yaml", "--cpu-slots", 1
    folder = tmp_path / "my sweep"

    job = submit(*real)
    wait_for(lambda: events_of(folder, EpochFinished), "an epoch")
    job.send_signal(signal.SIGUSR1)
    finish(job)
    assert [ended.ending for ended in events_of(folder, RunEnded)] == ["stopped"]

    (tmp_path / "go").touch()
    finish(submit(*real))
    assert [ended.ending for ended in events_of(folder, RunEnded)] == ["stopped", "space"]
    assert (tmp_path / "scontrol.log").read_text() == "requeue 42\n"
