"""A PyTorch script that knows nothing of sweeper. Its options choose how it uses its loaders."""

import argparse
import json
import os
import time
from pathlib import Path

import torch
from torch.utils.data import BatchSampler, DataLoader, Dataset, IterableDataset, RandomSampler

parser = argparse.ArgumentParser()
for name, default in {
    "epochs": 3,
    "items": 80,
    "batch": 4,
    "workers": 0,
    "lr": 0.1,
    "load-ms": 0.0,
    "loader": "plain",
    "prints": "epochs",
    "out": "",
}.items():
    parser.add_argument(f"--{name}", type=type(default), default=default)
options = parser.parse_args()
torch.manual_seed(0)


class Points(Dataset):
    def __init__(self, count):
        self.points = torch.randn(count, 2)

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        time.sleep(options.load_ms / 1000)
        return self.points[index] + 0.01 * torch.randn(2), float(self.points[index, 0] > 0)


class OtherPoints(Points):
    pass


class Stream(IterableDataset):
    def __iter__(self):
        return (train_set[index] for index in range(len(train_set)))


class Endless(DataLoader):
    """One iterator for all epochs, which never ends."""

    def __init__(self, *arguments, **named):
        super().__init__(*arguments, **named)
        self.batches = self.batch_sampler
        object.__setattr__(self, "batch_sampler", self.forever())
        self.iterator = super().__iter__()

    def forever(self):
        while True:
            yield from self.batches

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        return (next(self.iterator) for _ in range(len(self)))


class Counting(BatchSampler):
    """Relies on its own length."""

    def __iter__(self):
        batches = list(super().__iter__())
        assert len(batches) == len(self)
        yield from batches


def prefetched(loader):
    batches = iter(loader)
    ahead = next(batches)
    for batch in batches:
        yield ahead
        ahead = batch
    yield ahead


def by_steps():
    while True:
        yield from train


def batches_of(loader):
    return {
        "prefetched": lambda: prefetched(loader),
        "by_steps": lambda: (next(steps) for _ in range(24)),
        "zipped": lambda: (one for one, _ in zip(loader, second, strict=True)),
    }.get(options.loader, lambda: loader)()


train_set = (OtherPoints if options.loader == "other" else Points)(options.items)
usual = {"batch_size": options.batch, "num_workers": options.workers}
sampler = None
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    sampler = torch.utils.data.DistributedSampler(train_set)
if options.loader == "stream":
    train = DataLoader(Stream(), **usual)
elif options.loader == "counting":
    train = DataLoader(train_set, batch_sampler=Counting(RandomSampler(train_set), 4, False))
elif options.loader == "list":
    train = DataLoader(train_set, batch_sampler=[[it] for it in range(options.items)])
elif options.loader == "split":
    train = DataLoader(train_set, sampler=[*range(0, options.items, 2)], **usual)
else:
    is_shuffled = options.loader != "ordered" and sampler is None
    kind = Endless if options.loader == "endless" else DataLoader
    train = kind(train_set, shuffle=is_shuffled, sampler=sampler, **usual)
# As large as the training set and shuffled too, so that only its use tells it apart.
validation = DataLoader(Points(options.items), shuffle=True, batch_size=20)
if options.loader == "split":
    validation = DataLoader(train_set, sampler=[*range(1, options.items, 2)], batch_size=10)
elif options.loader == "same":
    validation = train
second = DataLoader(Points(options.items), shuffle=True, **usual)

model = torch.nn.Linear(2, 1)
steps, seen = by_steps(), {"steps": [], "validated": [], "hook": "SWEEPER_HOOK" in os.environ}
seen["length"] = None if options.loader == "stream" else len(train)
if options.loader == "counting":
    total = options.epochs * (len(train_set) // 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    seen["schedule"] = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total).total_steps
for epoch in range(1, options.epochs + 1):
    if options.loader == "rebuilt" and epoch > 1:
        train = DataLoader(Points(options.items), shuffle=True, **usual)
    seen["steps"].append(0)
    for points, labels in batches_of(train):
        model.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(points)[:, 0], labels)
        loss.backward()
        for parameter in model.parameters():
            parameter.data -= options.lr * parameter.grad
        seen["steps"][-1] += 1
        if options.loader == "busy":  # it validates after every step
            list(validation)
    hits = torch.cat([(model(points)[:, 0] > 0) == labels for points, labels in validation])
    seen["validated"].append(len(hits))
    if os.environ.get("RANK", "0") != "0":
        continue
    if options.out:
        seen["weights"] = [it.tolist() for it in model.parameters()]
        Path(options.out, "seen.json").write_text(json.dumps(seen))
    if options.prints == "epochs" or (options.prints == "last" and epoch == options.epochs):
        name = f"Epoch {epoch}: " if options.prints == "epochs" else ""
        print(f"{name}accuracy {hits.float().mean():.4f}")
    elif options.prints == "own":
        print("sweeper:", json.dumps({"epoch": epoch, "metric": 0.5, "epoch_time_s": 77}))
if options.loader == "busy":  # as for saliency maps
    for points, _ in validation:
        model(points).sum().backward()
