"""How close the command keeps to its budget, and how quickly `--help` answers."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time

from sweeper.base.units import parse_duration
from tests.support.commands import SWEEPER

HELP_TARGET_S = 0.5


def wall_time_s(command, cwd=None):
    started = time.monotonic()
    subprocess.run(command, cwd=cwd, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="2m")
    budget = parser.parse_args().budget
    pairs = [
        (wall_time_s([*SWEEPER, "--help"]), wall_time_s([sys.executable, "-c", "pass"]))
        for _ in range(11)
    ]
    help_s, python_s = map(statistics.median, zip(*pairs, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        run_s = wall_time_s([*SWEEPER, "run", "action_recognition", "--budget", budget], folder)
    budget_s = parse_duration(budget)
    figures = {
        "help_s": help_s,
        "help_over_bare_python": help_s / python_s,
        "run_s": run_s,
        "run_over_budget": run_s / budget_s,
        "met": help_s < HELP_TARGET_S and abs(run_s - budget_s) <= max(15, 0.02 * budget_s),
    }
    print(json.dumps(figures, indent=2))
    return not figures["met"]


if __name__ == "__main__":
    sys.exit(main())
