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
    before_and_after = case.knobs, case.knobs | top["knobs"]
    runs = [train(case.task, data, knobs, EPOCHS, folder, *cache) for knobs in before_and_after]
    is_validation = found["bottleneck"] == "validation"
    counted = ["epoch_time_s", "val_time_s"] if is_validation else ["epoch_time_s"]
    before_s, after_s = (sum(run[key] for key in counted) for run in runs)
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
