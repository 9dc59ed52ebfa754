"""Stands in for `docker` and TAO: it reads the spec that it is given, and prints TAO's documented
lines. The last score is the batch size over 100."""

import json
import os
import sys
import time
from pathlib import Path

from sweeper.tao.spec import read_spec


def action(spec, epoch, score, folder):
    if spec.network.version == "3/4":
        for share, shown in ((0, 0.99), (100, score)):  # a bar begins with the last score
            print(f"Epoch {epoch - 1}: {share:3}%|##| 9/9 [00:01<00:00, 9.0it/s, ", end="")
            print(f"val_loss=0.7, val_acc_1={shown}]", end="\r")
        return
    record = {"status": "RUNNING", "epoch": epoch - 1, "time_per_epoch": "0:00:00.300000"}
    if any(":5." in word for word in sys.argv):  # TAO 5 writes the scores alone
        record = {"status": "RUNNING", "message": "Eval metrics generated."}
    (status := folder / "results" / "train" / "status.json").parent.mkdir(
        parents=True, exist_ok=True
    )
    with status.open("a") as file:
        print(json.dumps({"status": "STARTED", "message": "Training"}), file=file)
        print(json.dumps(record | {"kpi": {"val_acc": score, "train_loss": 0.5}}), file=file)


def yolo(spec, epoch, score, folder):
    print(f"Epoch {epoch}/{spec.epochs}\n1/9 [>..] - ETA: 1s - loss: 9.1", end="\r")
    print("9/9 [===] - 1s 33ms/step - loss: 8.5\ncar           AP    0.999")
    print(f"              mAP   {score}\nValidation loss: 7.5")
    print(f"Epoch {epoch:05}: saving model to /sweeper/results/weights")


def detectnet(spec, epoch, score, folder):
    for _ in range(2):
        print(f"[INFO] Epoch {epoch - 1}/{spec.epochs}: loss: 0.01 learning rate: 5e-07 ", end="")
        print("Time taken: 0:00:00.300000 ETA: 0:00:01\nTrain Samples / sec: 48.1")
    print(f"Epoch {epoch}/{spec.epochs}\n{'=' * 25}\n\nValidation cost: 0.001")
    print(f"Mean average_precision (in %): {100 * score:.4f}")


def unet(spec, epoch, score, folder):
    for done in (epoch - 1, epoch - 0.5):
        print(f"Epoch: {done}/{spec.epochs}:, Cur-Step: 10, loss(cross_entropy): 0.7, ", end="")
        print("Running average loss:0.7, Time taken: 0 ETA: 0.0")


def main(words):
    if words[0] == "rm":
        return
    with Path(words[words.index("--cidfile") + 1]).open("x") as file:  # as Docker insists
        file.write(f"{os.getpid():064x}")
    folder = next(Path(it.rpartition(":")[0]) for it in words if it.endswith(":/sweeper"))
    at = next(at for at, it in enumerate(words) if it in ("train", "evaluate"))
    spec = read_spec(folder / words[at + 2].removeprefix("/sweeper/"))
    assert words[at - 1] == spec.network.name
    score = spec.knobs["batch_size"] / 100
    if words[at] == "evaluate":
        print(f"Recall : 0.9\nMean IOU: {score}")
        return
    own = {"action_recognition": action, "detectnet_v2": detectnet, "unet": unet}
    for epoch in range(1, spec.epochs + 1):
        time.sleep(0.3)
        own.get(spec.network.name, yolo)(spec, epoch, score * epoch / spec.epochs, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
