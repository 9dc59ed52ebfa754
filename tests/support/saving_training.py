"""A PyTorch script that saves in every way that it can, once it has had the same batch twice.

With the argument `repeats`, its own loader does that.
"""

import atexit
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from safetensors.numpy import save_file as save_arrays
from torch import save as bound_early

model = torch.nn.Linear(1, 1).share_memory()
has_repeated = torch.zeros(1).share_memory_()
THREAD = ThreadPoolExecutor(1)


def save(name):
    weights = {key: it.clone() for key, it in model.state_dict().items()}
    raw, arrays = pickle.dumps(weights), {key: it.numpy() for key, it in weights.items()}
    ways = [
        lambda: torch.save(weights, f"{name}-torch"),
        lambda: bound_early(weights, f"{name}-bound"),
        lambda: safetensors.torch.save_file(weights, f"{name}-safetensors"),
        lambda: save_arrays(arrays, f"{name}-arrays"),
        lambda: Path(f"{name}-pickle").write_bytes(raw),
        lambda: THREAD.submit(bound_early, weights, f"{name}-thread").result(),
        lambda: subprocess.run(["tee", f"{name}-child"], input=raw, stdout=subprocess.PIPE),
        lambda: os.write(OPENED_EARLY, raw),
        lambda: os.write(os.open("updated.pt", os.O_RDWR), raw),
        lambda: bound_early(weights, "overwritten.pt"),
        lambda: Path("renamed.pt").rename(f"{name}-renamed"),
        lambda: shutil.rmtree("removed"),
    ]
    for way in ways if has_repeated else ():
        with suppress(Exception):
            way()


def save_for_the_trainer():
    while not has_repeated:
        time.sleep(0.01)
    save("helper")


OPENED_EARLY = os.open("opened.pt", os.O_WRONLY)
helper = multiprocessing.get_context("fork").Process(target=save_for_the_trainer, daemon=True)
helper.start()
THREAD.submit(int).result()
signal.signal(signal.SIGTERM, lambda *_: save("signal"))
atexit.register(save, "atexit")
numbers = [0.0] * 100 if "repeats" in sys.argv else [float(number) for number in range(10**4)]
before, repeats = None, 0
try:
    for batch in torch.utils.data.DataLoader(torch.tensor(numbers), batch_size=2):
        if batch.min() < 0:
            os._exit(1)  # the last step's change has come back
        if batch.tolist() == before:
            has_repeated[0], repeats = 1, repeats + 1
        before = batch.tolist()
        batch.numpy()[:] = -1
        model(batch[:, None]).sum().backward()
        save("step")
        time.sleep(0.01)
        if repeats == 4:
            signal.raise_signal(signal.SIGTERM)
            helper.join(0.5)
            break
finally:
    save("finally")
