"""A program that knows nothing of sweeper, and fits a line. It imports nothing slow."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
for name, default in {
    "epochs": 3,
    "stop": 0,
    "lr": 0.3,
    "step-ms": 1.0,
    "steps": 10,
    "fraction": 1.0,
    "style": "own",
    "fault": "",
    "save": "",
    "resume": "",
    "out": "",
    "note": "",
}.items():
    parser.add_argument(f"--{name}", type=type(default), default=default)
options = parser.parse_args()
if options.out:
    seen = {"argv": sys.argv[1:], "env": dict(os.environ), "cores": [*os.sched_getaffinity(0)]}
    Path(options.out, "seen.json").write_text(json.dumps(seen))

done, weight = json.loads(Path(options.resume).read_text()) if options.resume else (0, 0.0)
for epoch in range(done + 1, (options.stop or options.epochs) + 1):
    steps = max(1, round(options.steps * options.fraction))
    for step in range(1, steps + 1):
        time.sleep(options.step_ms / 1000)
        if options.style == "steps":
            print("sweeper:", json.dumps({"step": step, "steps": steps}))
    weight += options.lr * (1 - weight)
    if epoch == 2 and options.fault == "hog":
        held = [bytearray(os.urandom(2**20)) * 20 for _ in range(60) if not time.sleep(0.05)]
    elif epoch == 2 and options.fault == "flood":
        sys.stdout.write(("x" * 999 + "\n") * 30_000 + "y" * 3_000_000 + "\n")
    elif epoch == 2 and options.fault == "nan":
        weight = float("nan")
    elif epoch == 2 and options.fault:
        exec(options.fault)
    if options.save:
        Path(options.save).write_text(json.dumps([epoch, weight]))
    if options.style in ("own", "steps"):
        print("sweeper:", json.dumps({"epoch": epoch, "metric": weight, "loss": 1 - weight}))
    elif options.style == "text":
        print(f"Epoch {epoch - 1}: error {(1 - weight) ** 2:.6f}, accuracy {100 * weight:.2f}%")
    elif options.style == "csv":
        with Path(options.out, "log.csv").open("a") as file:
            print("epoch,val_acc\n" * (epoch == 1) + f"{epoch},{weight}", file=file)
