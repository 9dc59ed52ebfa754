"""Kills a real sweep's driver at seeded random moments, resuming each time, and counts losses.

The trials' own logs are the witness: each epoch is written there by the process that trained it,
apart from the journal.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a script

from sweeper.config.knobs import identity
from sweeper.state.events import EpochFinished, JobStarted
from sweeper.store.folder import SweepFolder
from sweeper.system.processes import adopt_orphans
from tests.support import commands

EPOCHS = 4
SPACE = commands.sets(
    rgb_seq_length="[3,8]",
    input_size="[32,48]",
    input_type="2d",
    backbone="test_resnet",
    pretrained="false",
    workers="[0,1]",
)
RUN = ("run", "action_recognition", "--out", "sweep", "--epochs", EPOCHS, *SPACE)
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def recorded_epochs(folder):
    trial_of = {job.job: job.trial for job in commands.events_of(folder, JobStarted)}
    return [(trial_of[it.job], it.epoch.number) for it in commands.events_of(folder, EpochFinished)]


def trained_epochs(folder):
    return [
        (int(log.stem.removeprefix("trial-")), int(number))
        for log in folder.glob("logs/trial-*.log")
        for number in re.findall(r"^number=(\d+) ", log.read_text(), re.MULTILINE)
    ]


def kill_once(cwd, rng):
    """A third of the kills fall into start-up, and the rest into the work that follows it."""
    folder = cwd / "sweep"
    epochs = len(commands.events_of(folder, EpochFinished))
    arguments = ("resume", "sweep") if (folder / "journal.db").exists() else RUN
    process = commands.start(*arguments, cwd=cwd, **QUIET)
    if rng.random() < 2 / 3:
        commands.wait_for(
            lambda: len(commands.events_of(folder, EpochFinished)) > epochs, "an epoch"
        )
        time.sleep(rng.uniform(0, 8))
    else:
        time.sleep(rng.uniform(0, 25))
    assert process.poll() is None, f"the sweep ended by itself, with {process.returncode}"
    process.kill()
    process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    adopt_orphans()
    with tempfile.TemporaryDirectory() as name:
        cwd, folder = Path(name), Path(name) / "sweep"
        for kill in range(1, options.kills + 1):
            kill_once(cwd, rng)
            print(f"kill {kill}: {len(recorded_epochs(folder))} epochs on record", file=sys.stderr)

        # Let every trial that was cut off go on, then stop.
        before_last_run = set(trained_epochs(folder))
        begun = len(SweepFolder(folder).read_state().trials)
        process = commands.start("resume", "sweep", cwd=cwd, **QUIET)
        commands.wait_for(lambda: SweepFolder(folder).is_running, "the last resume")
        commands.wait_for(lambda: _have_gone_on(folder, begun), "the trials that were cut off")
        commands.sweeper("stop", "sweep", cwd=cwd)
        process.wait()
        commands.sweeper("report", "sweep", cwd=cwd)

        trials = SweepFolder(folder).read_state().trials
        recorded, trained = (
            Counter(it for it in epochs if it[0] < begun)
            for epochs in (recorded_epochs(folder), trained_epochs(folder))
        )
        _, parents, runs = commands.mlflow_runs(cwd / "mlflow.db")
        mirrored = {run.data.tags["sweeper.trial"] for run in runs}
        faults = {
            "epochs_lost": len(before_last_run - recorded.keys()),
            "epochs_repeated": sum(count - 1 for count in (trained | recorded).values()),
            "trials_duplicated": len(trials) - len({identity(trial.knobs) for trial in trials}),
            "trials_failed": sum(trial.has_failed for trial in trials),
            "extra_mlflow_runs": len(parents) - 1 + len(runs) - len(mirrored),
            "stray_processes": len(commands.live_descendants()),
        }
    done = {"kills": options.kills, "trials": begun, "epochs": len(recorded)}
    print(json.dumps(done | faults, indent=2))
    return any(faults.values()) or not trained


def _have_gone_on(folder, count):
    trials = SweepFolder(folder).read_state().trials[:count]
    return not any(
        trial.owed_epoch and trial.metric is None and not trial.has_failed for trial in trials
    )


if __name__ == "__main__":
    sys.exit(main())
