"""Does `sweeper diagnose` name each built bottleneck, and does its top remedy hold for real?"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import answer, train
from tests.support.bottlenecks import CASES
from tests.support.commands import sets

ERROR_TARGET = 0.25
EPOCHS = 6


def measure(case, folder):
    data, cache = case.write_data(folder / "data"), ["--cache-dir", folder / "cache"]
    found = answer(
        "diagnose", case.task, "--data", data, "--budget", "1m", *sets(**case.knobs), *cache
    )
    row = {"verdict": found["bottleneck"], "remedy": None, "error": 0.0}
    if not found["remedies"]:
        return row
    top = found["remedies"][0]
    runs = [
        train(case.task, data, case.knobs | it, EPOCHS, folder, *cache) for it in ({}, top["knobs"])
    ]
    is_validation = found["bottleneck"] == "validation"
    before_s, after_s = (it["epoch_time_s"] + is_validation * it["val_time_s"] for it in runs)
    said = top["speedup_with_validation" if is_validation else "speedup"]
    real = before_s / after_s
    return row | {"remedy": top["knobs"], "said": said, "real": real, "error": abs(said / real - 1)}


def main():
    rows = {}
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            rows[name] = measure(case, Path(folder))
        print(name, rows[name], file=sys.stderr)
    print(json.dumps(rows, indent=2))
    return any(row["verdict"] != name or row["error"] > ERROR_TARGET for name, row in rows.items())


if __name__ == "__main__":
    sys.exit(main())
