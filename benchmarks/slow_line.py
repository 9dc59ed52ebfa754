"""Does `diagnose -- COMMAND` name a planted slow line, and is its floor the epoch without it?"""

import json
import statistics
import subprocess
import sys
import tempfile

from tests.support.commands import SUPPORT, SWEEPER

ERROR_TARGET = 0.15
SCRIPT = [sys.executable, SUPPORT / "planted_training.py"]
SIZES = ["--samples", "480", "--img-size", "64", "--width", "48"]
EPOCHS = 6


def measure(slow, workers, folder):
    command = [*SCRIPT, *SIZES, "--workers", str(workers)]
    diagnose = [*SWEEPER, "diagnose", "--json", "--budget", "1m", "--", *command, "--slow", slow]
    found = json.loads(subprocess.check_output(diagnose, cwd=folder))
    log = subprocess.check_output([*command, "--epochs", str(EPOCHS)], text=True)
    real_s = statistics.median(float(line.split()[1]) for line in log.splitlines()[1:])
    first, floor_s = found["train"]["slow_lines"][0], found["floor_epoch_time_s"]
    return {
        "bottleneck": found["bottleneck"],
        "is_named": f"# planted: {slow}" in first["source"],
        "line_fraction": first["fraction"],
        "epoch_time_s": found["epoch_time_s"],
        "floor_s": floor_s,
        "without_line_s": real_s,
        "error": abs((floor_s or 0) / real_s - 1),
    }


def main():
    rows = {}
    for slow in ("sleep", "c"):
        for workers in (0, 2):
            with tempfile.TemporaryDirectory() as folder:
                name = f"{slow}, {workers} workers"
                rows[name] = measure(slow, workers, folder)
            print(name, rows[name], file=sys.stderr)
    print(json.dumps(rows, indent=2))
    return any(not row["is_named"] or row["error"] > ERROR_TARGET for row in rows.values())


if __name__ == "__main__":
    sys.exit(main())
