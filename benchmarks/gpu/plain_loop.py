"""The loop that a PyTorch user would write: a DataLoader, AMP, and no cache.

Its samples are the task's own, so both loops do the same work, and it has our decoders for free.
"""

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader, Dataset
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from sweeper.data.cache.reader import PixelReader
from sweeper.training.precision import autocast_dtype
from sweeper.training.task import Padded


class PlainLoop:
    def __init__(self, task, data, knobs, device):
        self._task, self._knobs, self._device = task, knobs, torch.device(device)
        self.model = task.build_model(data, knobs, None).to(device).train()
        self._optimizer = torch.optim.AdamW(self.model.parameters(), knobs["lr"])
        self._dtype = autocast_dtype(self._device, knobs["amp"])
        self._scaler = torch.GradScaler(device, enabled=self._dtype == torch.float16)
        self._loader = DataLoader(
            _Samples(task.samples(data, knobs, "train", PixelReader())),
            knobs["batch_size"],
            shuffle=True,
            num_workers=knobs["workers"],
            collate_fn=_collate,
            pin_memory=device == "cuda",
            persistent_workers=True,
            multiprocessing_context="fork",
        )

    def run_epoch(self):
        is_mixed = self._dtype != torch.float32
        for step, batch in enumerate(self._loader):
            batch = tree_map(lambda it: it.to(self._device, non_blocking=True), batch)
            inputs, targets = self._task.augment(*batch, self._knobs, step)
            with torch.autocast(self._device.type, self._dtype if is_mixed else None, is_mixed):
                loss = self._task.loss(self.model(inputs), targets)
            self._optimizer.zero_grad()
            self._scaler.scale(loss).backward()
            self._scaler.step(self._optimizer)
            self._scaler.update()


class _Samples(Dataset):
    def __init__(self, samples):
        self._samples = samples

    def __len__(self):
        return len(self._samples)

    def __getitem__(self, index):
        sample = self._samples.load(index, np.random.default_rng())
        return tree_map(lambda it: it.copy() if isinstance(it, np.ndarray) else it, sample)


def _collate(samples):
    return collate(samples, collate_fn_map=default_collate_fn_map | {Padded: _pad})


def _pad(samples, **_):
    """At least one row, which the losses need."""
    rows = [torch.from_numpy(sample.array) for sample in samples]
    spare = rows[0].new_zeros((1, *rows[0].shape[1:]))
    return pad_sequence([*rows, spare], batch_first=True, padding_value=samples[0].fill)[:-1]
