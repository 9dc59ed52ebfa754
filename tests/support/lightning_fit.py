"""Fits a tiny module with either Lightning package, on a clock that only this script moves.

A batch takes 1 s to load, 2 s to train on and 10 s to validate. The metric is the epoch's number.
"""

import importlib
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.utils.data import DataLoader

from sweeper import hooks, lightning

package = importlib.import_module(sys.argv[1])
clock = SimpleNamespace(now=1.0)
hooks.time = lightning.time = SimpleNamespace(perf_counter=lambda: clock.now)


def collate(samples):
    clock.now += 1
    return torch.tensor(samples).float()[:, None]


class Module(package.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, index):
        clock.now += 2
        return self.layer(batch).sum() * 0 + 3

    def validation_step(self, batch, index):
        clock.now += 9

    def on_validation_epoch_end(self):
        self.log("score", self.current_epoch + 1.0, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


if "RANK" in os.environ:  # through a file, so that no port is opened for it
    rank = int(os.environ["RANK"])
    torch.distributed.init_process_group(
        "gloo", Path("team").absolute().as_uri(), rank=rank, world_size=2
    )
for options in json.loads(sys.argv[2]):
    callback = lightning.SweeperCallback(options.pop("metric", "score"), checkpoint="last.ckpt")
    resume = options.pop("resume", None)
    trainer = package.Trainer(
        accelerator="cpu", callbacks=[callback], logger=False, enable_checkpointing=False, **options
    )
    loaders = [DataLoader(range(size), batch_size=2, collate_fn=collate) for size in (8, 4)]
    trainer.fit(Module(), *loaders, ckpt_path=resume)
    trainer.validate(Module(), loaders[1], verbose=False)
